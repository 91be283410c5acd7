"""The pods that controllers ask for: copies of a running pod, or made from a template."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.controllers import claims, daemon_pods, sidecars, webhooks
from scheduler_core.controllers.api_server import REPLACES, ApiServer, admission_of
from scheduler_core.controllers.topology_labels import before_binding
from scheduler_core.framework.not_judged import unread_of
from scheduler_core.model.admission import SYSTEM_CLASSES
from scheduler_core.model.errors import ForbiddenError, InputError
from scheduler_core.model.event import FAILED_CREATE, Event
from scheduler_core.model.gated_fields import as_stored, dropped_gates, dropped_warning
from scheduler_core.model.gated_pod_fields import refused_value
from scheduler_core.model.meta import Labels, ObjectMeta
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod, PodSpec, PodStatus
from scheduler_core.model.pod_defaults import with_own_defaults, without_label_keys
from scheduler_core.model.pod_spec import all_containers
from scheduler_core.model.policy import LimitRange, PriorityClass, ResourceQuota, RuntimeClass
from scheduler_core.model.scheduler_names import BUILT_IN_SCHEDULERS
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import PodTemplate, reference_of
from scheduler_core.state.objects import by_namespace, controller_of
from scheduler_core.state.schedulers import has_answered
from scheduler_core.versions.gates import Gate

_NODE_NAME = "A pod that is made with a nodeName is tried on that node alone, and preempts nothing."
_POD_SECURITY = "pod-security.kubernetes.io/enforce"


class Sibling(NamedTuple):
    """A pod of the same workload, which shows what webhooks do to its pods."""

    pod: Pod
    template: PodTemplate | None
    """The one that it was made from, if that is known."""


def copy_of(api: ApiServer, pod: Pod, spec: PodSpec | None = None) -> Pod:
    """A new pod like this one, or with that spec. Raises ForbiddenError."""
    infer_claims(api, pod)
    if REPLACES in (annotations := pod.metadata.annotations):
        annotations = {k: v for k, v in annotations.items() if k != REPLACES}
    meta = replace(
        pod.metadata,
        labels=own_labels(api, pod),
        creation_timestamp=None,
        deletion_timestamp=None,
        annotations=annotations,
    )
    fresh = _without_unknowns(api, Pod(meta, replace(spec or pod.spec, node_name="")), pod)
    if (stored := _without_gated_fields(api, fresh)) is not fresh:
        fresh = Pod(meta, with_own_defaults(stored.spec, meta.labels, api.state.version))
    if pod.spec.node_name:
        fresh = _readmitted(api, fresh)
        if pod.is_daemon:
            fresh = replace(fresh, spec=daemon_pods.pinned_to_node(fresh.spec, pod.spec.node_name))
    owner = controller_of(pod, api.state.objects)
    return with_node_name(api, fresh, owner.spec.template.spec.node_name if owner else "")


def own_labels(api: ApiServer, pod: Pod) -> Labels:
    """The pod's labels, without those that it got from its node."""
    gate = Gate.POD_TOPOLOGY_LABELS_ADMISSION
    if api.state.version.has(gate) or api.before.version.has(gate):
        pod = before_binding(pod, api.state.objects)
    return pod.metadata.labels


def infer_claims(api: ApiServer, pod: Pod) -> None:
    """Adds what the pod's claims show and the input lacks. Call it while the pod has them."""
    if pod.spec.volumes or pod.spec.resource_claims:
        for obj in list(claims.inferred_objects(pod, api.state)):
            api.put(obj)


def status_after(api: ApiServer, pod: Pod) -> PodStatus:
    """Its replacement's first status. A crash, or whatever else keeps it unready, follows it."""
    ready = pod.condition("Ready")
    if ready and ready.status != "True" and pod.status.phase == "Running":
        node = api.state.objects.get(Node, pod.spec.node_name)
        if node and node.ready:
            return PodStatus("Pending", conditions=(ready,), qos_class=pod.status.qos_class)
    return PodStatus("Pending", qos_class=pod.status.qos_class)


def from_template(
    api: ApiServer,
    meta: ObjectMeta,
    spec: PodSpec,
    sibling: Sibling | None,
    *,
    literal: bool = False,
) -> Pod:
    """A pod as admission would leave it. Raises ForbiddenError, or InputError if it is invalid."""
    pod = Pod(meta, spec)
    if sibling:
        infer_claims(api, sibling.pod)
    if sibling and sibling.template:
        written = expected = sibling.template.spec
        with suppress(InputError):
            expected = admission_of(api.before).admit(replace(sibling.pod, spec=written)).spec
        added = own_labels(api, sibling.pod).items() - sibling.template.metadata.labels.items()
        pod = Pod(
            replace(meta, labels=dict(sorted(added)) | meta.labels),
            webhooks.with_mutations(spec, sibling.pod, written, expected, literal=literal),
        )
    elif sibling and {c.name for c in spec.containers} & {
        c.name for c in sibling.pod.spec.containers
    }:
        pod = Pod(meta, webhooks.with_injected(spec, sibling.pod.spec, spec))
    asks = sidecars.injection(Pod(meta, spec))
    plain = len(list(all_containers(pod.spec))) == len(list(all_containers(spec)))
    if sibling is None or (plain and asks != sidecars.injection(sibling.pod)):
        pod = replace(pod, spec=sidecars.like_neighbours(api, Pod(meta, pod.spec)).spec)
    pod = sidecars.with_proxy_resources(pod)
    _check_pod_security(api, pod, sibling)
    if extra := {c.name for c in all_containers(pod.spec)} - {c.name for c in all_containers(spec)}:
        whose = "its running pods" if sibling else "the other pods of its namespace"
        api.note(f"New pods of {reference_of(pod)} get {listed(sorted(extra))}, as {whose} did.")
    node, pod = pod.spec.node_name, replace(pod, spec=replace(pod.spec, node_name=""))
    pod = admission_of(api.state).admit(with_classes(api, _without_gated_fields(api, pod)))
    if sibling:
        pod = _without_unknowns(api, pod, sibling.pod)
    if not api.engine.has_profile(pod) and has_answered(pod.scheduler_name, api.before):
        pod = _under_a_profile(api, pod, pod)
    return with_node_name(api, pod, node)


def with_node_name(api: ApiServer, pod: Pod, node: str) -> Pod:
    """The pod as if it were created with that nodeName. Unchanged if `node` is empty."""
    if not node:
        return pod
    api.note(_NODE_NAME)
    return replace(pod, spec=daemon_pods.emulate_node_name(pod.spec, node))


def with_classes(api: ApiServer, pod: Pod) -> Pod:
    """Raises ForbiddenError for a class that does not exist, as opposed to one that was not read.

    What an unread class would add is taken from a pod that has it.
    """
    spec = pod.spec
    for kind, name, field in _missing_classes(api, spec):
        if _were_read(api, kind):
            raise ForbiddenError(_not_found(kind, name))
        users = (
            p.spec for p in api.before.objects.of(Pod).values() if getattr(p.spec, field) == name
        )
        if (user := next(users, None)) is None:
            api.doubt(reference_of(pod), f"the input lacks its {kind.__name__} {name}")
        elif kind is PriorityClass:
            spec = replace(spec, priority=user.priority, preemption_policy=user.preemption_policy)
        else:
            spec = replace(spec, overhead=user.overhead)
    return replace(pod, spec=spec)


def doubt_unread_policies(api: ApiServer, namespace: str) -> None:
    """Call it for a pod that is more than another's replacement."""
    for kind in (ResourceQuota, LimitRange):
        for unread in unread_of(api.state, kind):
            if unread.reaches(namespace) and not unread.only_late:
                api.doubt(kind.__name__, f"new pods may be refused, and {unread.problem}")
    objects = api.before.objects
    if not objects.of(ResourceQuota) and objects.index(Event, _refused_by_quota)[namespace]:
        why = f"a quota has refused pods in {namespace}, but the input has no ResourceQuotas"
        api.doubt(ResourceQuota.__name__, why)


def _refused_by_quota(event: Event) -> Iterator[str]:
    if event.reason == FAILED_CREATE and " quota: " in event.message:
        yield event.namespace


def _missing_classes(
    api: ApiServer, spec: PodSpec
) -> Iterator[tuple[type[PriorityClass | RuntimeClass], str, str]]:
    for kind, field in (
        (PriorityClass, "priority_class_name"),
        (RuntimeClass, "runtime_class_name"),
    ):
        name = getattr(spec, field)
        built_in = kind is PriorityClass and name in SYSTEM_CLASSES
        if name and not built_in and name not in api.state.objects.of(kind):
            yield kind, name, field


def _were_read(api: ApiServer, kind: type[PriorityClass | RuntimeClass]) -> bool:
    """Every cluster has PriorityClasses, so an input with them is taken to have the classes."""
    objects = api.before.objects
    return bool(objects.of(kind) or objects.of(PriorityClass)) and not unread_of(api.state, kind)


def _not_found(kind: type[PriorityClass | RuntimeClass], name: str) -> str:
    if kind is PriorityClass:
        return f"no PriorityClass with name {name} was found"
    return f'pod rejected: RuntimeClass "{name}" not found'


def _without_gated_fields(api: ApiServer, pod: Pod) -> Pod:
    """A gate may have gone off since its template was stored. Raises ForbiddenError."""
    version, labels = api.state.version, pod.metadata.labels
    if not (gates := dropped_gates(pod, version)):
        return pod
    for gate in gates:
        if refused := refused_value(gate, pod.spec):
            raise ForbiddenError(f"{refused[1]} needs the feature gate {gate}, which is off")
    for gate in gates:
        api.note(dropped_warning("new pods", gate, version))
    return as_stored(replace(pod, spec=without_label_keys(pod.spec, labels)), version)


def _readmitted(api: ApiServer, pod: Pod) -> Pod:
    """Classes and LimitRanges may have changed since the pod that it copies was admitted."""
    objects, spec = api.state.objects, pod.spec
    if spec.priority_class_name or spec.runtime_class_name:
        for kind, name, _ in _missing_classes(api, spec):
            # A running pod is evidence for its class, unless the input has others of the kind.
            if objects.of(kind) and _were_read(api, kind):
                raise ForbiddenError(_not_found(kind, name))
        if named := objects.get(PriorityClass, spec.priority_class_name):
            policy = named.preemption_policy or "PreemptLowerPriority"
            spec = replace(spec, priority=named.value, preemption_policy=policy)
    if objects.of(LimitRange) and objects.index(LimitRange, by_namespace)[pod.namespace]:
        spec = admission_of(api.state).within_limit_ranges(spec, pod.namespace)
    return pod if spec is pod.spec else replace(pod, spec=spec)


def _without_unknowns(api: ApiServer, fresh: Pod, placed: Pod) -> Pod:
    """Drops the claims and the scheduler that the input lacks, as they did not block `placed`."""
    if not placed.spec.node_name:
        return fresh
    known = claims.without_unknown_claims(fresh, placed, api.state)
    if known is not fresh and known.spec != fresh.spec:
        why = "the input does not describe its volumes or devices, which may tie it to some nodes"
        api.doubt(reference_of(placed), why)
    name = fresh.scheduler_name
    return _under_a_profile(api, known, placed) if name == placed.scheduler_name else known


def _under_a_profile(api: ApiServer, pod: Pod, subject: Pod) -> Pod:
    """For a pod whose scheduler is known to exist. If it has no profile, another stands in."""
    if api.engine.has_profile(pod):
        return pod
    name = pod.scheduler_name
    profile = api.engine.profile_for(pod).name
    why = f"scheduler {name} has no profile here, so the profile {profile} places its pods"
    if name in BUILT_IN_SCHEDULERS:
        api.note(f"The {why}.")
    else:
        api.doubt(reference_of(subject), f"its {why}")
    return replace(pod, spec=replace(pod.spec, scheduler_name=profile))


def _check_pod_security(api: ApiServer, pod: Pod, sibling: Sibling | None) -> None:
    """Of its rules, those about fields that are kept. Raises ForbiddenError."""

    def violations(spec: PodSpec) -> Iterator[str]:
        yield from ["hostNetwork"] * spec.host_network
        yield from ("hostPath" for volume in spec.volumes if volume.host_path)
        yield from ("hostPort" for c in all_containers(spec) for port in c.ports if port.host_port)

    level = api.state.namespace_labels(pod.namespace).get(_POD_SECURITY)
    found = sorted(set(violations(pod.spec))) if level in ("baseline", "restricted") else []
    if not found:
        return
    why = f"the {level} Pod Security level of {pod.namespace} forbids {listed(found)}"
    # A running pod like it is either older than the label, or exempt in the API server's config.
    if sibling and any(violations(sibling.pod.spec)):
        api.doubt(reference_of(pod), f"{why}, unless it is exempt")
    else:
        raise ForbiddenError(why)

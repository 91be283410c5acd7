"""What the controllers of Deployments, StatefulSets, DaemonSets and Jobs share: revisions."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple

from msgspec.structs import replace

from scheduler_core.controllers import new_pods
from scheduler_core.controllers.api_server import REPLACES, ApiServer, admission_of, known_as
from scheduler_core.controllers.controller import Controller, workload_pods
from scheduler_core.disruption.pdbs import is_healthy
from scheduler_core.model.errors import ForbiddenError, InputError, located
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import KubeObject, Labels, ObjectMeta, OwnerReference, annotated
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_defaults import without_label_keys
from scheduler_core.model.template_digest import same_template
from scheduler_core.model.workloads import (
    REVISION_HASH,
    TOP_KINDS,
    ControllerRevision,
    Deployment,
    IntOrPercent,
    Owner,
    PodTemplate,
    RevisionData,
    RevisionSpec,
    WorkloadKey,
)
from scheduler_core.state.objects import owner_of

OWN_REVISION = "kscheduler/revision"
"""For kinds that do not label their pods by template. Only a changed template's pods get it."""

PodState = Literal["pending", "starting", "ready"]


class Progress(NamedTuple):
    """A workload's pods at one moment, without those that are terminating."""

    old: int
    """With a node, and an older template."""
    updated: int
    """With a node, and the wanted template."""
    pending: int
    available: int


def scaled(amount: IntOrPercent, whole: int, *, round_up: bool) -> int:
    if isinstance(amount, int):
        return amount
    share = int(amount.removesuffix("%")) * whole
    return -(-share // 100) if round_up else share // 100


def by_controller(obj: KubeObject) -> Iterator[WorkloadKey]:
    if owner := obj.metadata.controller:
        yield WorkloadKey(obj.namespace, owner.kind, owner.name)


def reference_to(obj: KubeObject) -> tuple[OwnerReference]:
    return (OwnerReference(obj.kind, obj.name, obj.api_version, obj.metadata.uid, controller=True),)


def age(obj: KubeObject) -> tuple[float, int, str]:
    """A sort key that puts the oldest first. What a simulation has made has no time."""
    created = obj.metadata.creation_timestamp
    return created.timestamp() if created else float("inf"), len(obj.name), obj.name


class WorkloadController(Controller):
    """Keeps count of its pods by revision. A revision is named by the pods' `hash_label`."""

    hash_label: ClassVar[str] = REVISION_HASH
    numbers_equal_pods: ClassVar[bool] = False
    """Whether the pods of `add_replica` differ only by a number at the end of their names."""

    def __init__(self, api: ApiServer, key: WorkloadKey) -> None:
        super().__init__(api, key)
        self.owner = owner_of(api.state.objects, key)
        self.pods: dict[str, Pod] = {}
        """Those that have not finished, terminating ones too."""
        self.active: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        """Those that are not terminating, by revision."""
        self.states: dict[str, PodState] = {}
        self.tally = Counter[tuple[str, PodState]]()
        self.rolls = False
        """Whether it replaces pods of an older revision."""
        self.literal = False
        """Whether changed resources are taken as written, whatever a webhook did before."""
        self.revised = False
        """Whether a step has changed the template."""
        self.is_inferred = self.owner is None
        """Whether the input lacks the workload, so that only its pods show what it wants."""
        self._models: dict[str, tuple[object, Pod]] = {}
        self._unpaired: dict[str, None] = {}
        """New pods that have not taken the place of an old one."""
        every = sorted(workload_pods(api.state, *key), key=age)
        self._siblings: dict[str, Pod] = {}
        """By revision, its newest pod, and one with a node if there is one."""
        for pod in every:
            known = self._siblings.pop(revision := self.revision_of(pod), pod)
            self._siblings[revision] = (
                pod if pod.spec.node_name or not known.spec.node_name else known
            )
            self._count(pod.key, pod)
        self.templates = self._known_templates()
        """By revision, the oldest first."""
        known_target = self._known_target()
        self._is_target_known = known_target is not None
        self.target = next(reversed(self._siblings), "") if known_target is None else known_target
        """The revision that it wants."""
        if self.owner and (self._is_target_known or self.target not in self.templates):
            self.templates[self.target] = self.owner.spec.template

    @property
    def wanted(self) -> int:
        """How many pods it wants."""
        raise NotImplementedError

    @property
    def held(self) -> int:
        """How many old pods it leaves alone on purpose."""
        return 0

    @property
    def size(self) -> int:
        return len(self.states)

    @property
    def is_complete(self) -> bool:
        now = self.progress()
        enough = now.old + now.updated == self.wanted and now.old <= self.held
        return enough and not (now.pending or self.failure or self.why_stuck)

    @property
    def why_stuck(self) -> str:
        """Why one of its pods that has a node cannot start, or empty."""
        return next((why for key, why in self.api.stuck.items() if key in self.states), "")

    def is_under_way(self) -> bool:
        """Whether a rollout has yet to complete, also one that has left no old pod."""
        return len(self.old_pods()) > self.held

    def progress(self) -> Progress:
        pending, ready = (
            sum(n for (_, has), n in self.tally.items() if has == state)
            for state in ("pending", "ready")
        )
        updated = len(self.active[self.target]) - self.tally[self.target, "pending"]
        return Progress(self.size - pending - updated, updated, pending, ready)

    def revision_of(self, pod: Pod) -> str:
        return pod.metadata.labels.get(self.hash_label, "")

    def is_ready(self, pod: Pod) -> bool:
        return self.states.get(pod.key) == "ready"

    def old_pods(self) -> list[Pod]:
        return [p for rev, pods in self.active.items() if rev != self.target for p in pods.values()]

    def follow(self) -> None:
        """From now on it acts on its spec, instead of only keeping the pods that it has."""
        self.rolls = True

    def update(self, owner: Owner, *, revised: bool | None = None) -> None:
        """Takes a new spec. Unless `revised` says, the digests tell if the template has changed."""
        old, template = self.owner, owner.spec.template
        if revised is None:
            same = old and same_template(template, old.spec.template)
            if old and same:
                # It may have been restarted since, which an apply does not undo.
                owner = replace(owner, spec=replace(owner.spec, template=old.spec.template))
            if same is None and self.pods and self._applied_revision(template) is None:
                self.api.note(
                    f"The input does not tell whether the template of {self.key} has changed, "
                    "so it is taken to have."
                )
            revised, self.is_inferred = not same, False
        self.owner, self.changed = owner, True
        if revised:
            was, self.target = self.target, self._applied_revision(template) or self._new_revision()
            self.revised |= self.target != was and bool(self.pods)
            self.templates[self.target], self._is_target_known = template, True
        if not self.is_inferred:
            self._store(owner)
        self.follow()
        try:
            self.model(self.target)
        except ForbiddenError as error:
            self.refusal = error.problem

    def known_owner(self) -> Owner:
        """The workload or, if the input lacks it, one like it with a pod for its template."""
        if self.owner is None:
            if not self._siblings:
                raise InputError(f"{self.key} has no pod to copy, and the input lacks its template")
            pod = self._siblings[self.target]
            own = new_pods.own_labels(self.api, pod)
            labels = {k: v for k, v in own.items() if k != self.hash_label}
            spec = replace(without_label_keys(pod.spec, pod.metadata.labels), node_name="")
            self.templates[self.target] = PodTemplate(ObjectMeta(labels=labels), spec)
            kind = KINDS[self.key.kind] if self.key.kind in TOP_KINDS else Deployment
            blank = kind(ObjectMeta(self.key.name, namespace=self.key.namespace))
            assert isinstance(blank, Owner)
            shape = replace(blank.spec, template=self.templates[self.target], replicas=self.size)
            self.owner = replace(blank, spec=shape)
        return self.owner

    def take_after(self, pod: Pod) -> None:
        """New pods are copies of this one."""
        self.target, self._is_target_known = self.revision_of(pod), True
        self._siblings[self.target] = pod

    def add_replica(self) -> Pod | None:
        """One more pod than it has, whatever it wants. None if the API server refuses it."""
        return self.add_pod(self.target, None)

    def observe(self, key: str, pod: Pod | None) -> bool:
        self._count(key, pod)
        return True

    def unreplaced(self) -> list[Pod]:
        return self.vacancies[: max(self.wanted - self.size, 0)]

    def successor(self, pod: Pod) -> Pod:
        # A pod of a known revision differs from its template only by what webhooks did.
        exact = self._is_target_known or self.revision_of(pod) != self.target
        return new_pods.copy_of(self.api, pod) if exact else super().successor(pod)

    def model(self, revision: str) -> Pod:
        """What a new pod of the revision looks like. Raises InputError, such as ForbiddenError."""
        admission = admission_of(self.api.state)
        if self._models.get(revision, (None,))[0] is not admission:
            sibling = self._siblings.get(revision)
            made = self.successor(sibling) if sibling else self._from_template(revision)
            self._models[revision] = admission, made
        return self._models[revision][1]

    def add_pod(self, revision: str, replaces: Pod | None, hint: str = "") -> Pod | None:
        def build() -> Pod:
            if replaces and self.revision_of(replaces) == revision:
                return self._finished(self.successor(replaces), hint)
            return self._finished(self.model(revision), hint)

        pod = self.create(build, replaces, hint)
        if pod and replaces is None and revision == self.target:
            self._unpaired[pod.key] = None
        return pod

    def vacancy_for(self, revision: str) -> Pod | None:
        """A pod that one of this revision would replace. An old revision replaces only its own."""
        own = (pod for pod in self.vacancies if self.revision_of(pod) == revision)
        return next(own, self.vacancies[0] if self.vacancies and revision == self.target else None)

    def retire(self, pod: Pod, heir: Pod | None = None) -> None:
        """Deletes a pod of an older revision. A new pod takes its place in the results."""
        self._unpaired.pop(pod.key, None)
        if known_as(pod) in self.api.before.objects.of(Pod):
            unpaired = (self.pods[key] for key in self._unpaired if self.states.get(key) == "ready")
            if heir := heir or next(unpaired, None):
                self._unpaired.pop(heir.key, None)
                self.api.put(annotated(heir, REPLACES, known_as(pod).partition("/")[2]))
            else:
                self.vacancies.append(pod)
        self.api.terminate(pod)

    def _is_like(self, pod: Pod, old: Pod) -> bool:
        return self.revision_of(pod) == self.revision_of(old)

    def _finished(self, pod: Pod, hint: str) -> Pod:
        """The pod with what is its alone, such as its node or its PVCs."""
        return pod

    def _count(self, key: str, pod: Pod | None) -> None:
        old = self.pods.pop(key, None)
        if old and (state := self.states.pop(key, None)):
            del self.active[self.revision_of(old)][key]
            self.tally[self.revision_of(old), state] -= 1
        if pod is None or pod.finished:
            return
        self.pods[key] = pod
        if not pod.terminating:
            placed: PodState = "ready" if is_healthy(pod, self.api.state) else "starting"
            self.states[key] = placed if pod.spec.node_name else "pending"
            self.active[self.revision_of(pod)][key] = pod
            self.tally[self.revision_of(pod), self.states[key]] += 1

    def _known_templates(self) -> dict[str, PodTemplate]:
        stored = self.api.state.objects.index(ControllerRevision, by_controller)[self.key]
        return {
            each.metadata.labels.get(REVISION_HASH, each.name): each.data.spec.template
            for each in sorted(stored.values(), key=age)
            if each.data.spec.template
        }

    def _known_target(self) -> str | None:
        digest = self.owner and self.owner.spec.template.digest
        newest_first = reversed(self.templates.items())
        return next((rev for rev, known in newest_first if digest and known.digest == digest), None)

    def _applied_revision(self, template: PodTemplate) -> str | None:
        """The revision that applying the template goes back to, as in a rollback."""
        newest_first = reversed(self.templates.items())
        return next((rev for rev, known in newest_first if same_template(template, known)), None)

    def _new_revision(self) -> str:
        if self.hash_label == OWN_REVISION and not self._siblings:
            return ""
        return self.api.revision_name(self.templates.keys() | self._siblings.keys())

    def _store(self, owner: Owner) -> None:
        """Writes the spec, and the revision, so that a later simulation can go on from here."""
        self.api.put(owner)
        if self.revised or not self.pods:
            meta = ObjectMeta(
                f"{owner.name}-{self.target}",
                namespace=owner.namespace,
                labels={REVISION_HASH: self.target},
                owner_references=reference_to(owner),
            )
            self.api.put(ControllerRevision(meta, RevisionData(RevisionSpec(owner.spec.template))))

    def _pod_owner(self, revision: str) -> tuple[OwnerReference]:
        assert self.owner
        return reference_to(self.owner)

    def _own_labels(self, revision: str) -> Labels:
        """Rules often name these, in a selector or in matchLabelKeys."""
        return {self.hash_label: revision} if revision else {}

    def _sibling(self) -> new_pods.Sibling | None:
        """The newest pod whose template is known, and that has a node, as far as there is one."""
        found = [new_pods.Sibling(p, self.templates.get(rev)) for rev, p in self._siblings.items()]
        return max(
            reversed(found),
            key=lambda s: (bool(s.template), bool(s.pod.spec.node_name)),
            default=None,
        )

    def _from_template(self, revision: str) -> Pod:
        template = self.templates.get(revision) or self.templates[self.target]
        meta = ObjectMeta(
            self.key.name,
            namespace=self.key.namespace,
            labels=template.metadata.labels | self._own_labels(revision),
            annotations=template.metadata.annotations,
            owner_references=self._pod_owner(revision),
        )
        with located(obj=self.key.title, field="spec.template"):
            return new_pods.from_template(
                self.api, meta, template.spec, self._sibling(), literal=self.literal
            )

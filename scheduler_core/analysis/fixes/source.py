"""A pod's owner and template: which spec a fix patches, and the pod that then results."""

import re
from functools import cached_property

from msgspec.structs import fields, replace

from scheduler_core.analysis.fixes.edit import Edits, KubectlCommand, in_order
from scheduler_core.analysis.fixes.patches import (
    Patch,
    deleting_pending,
    patching,
    recreating,
    recreating_job,
    spec_patch,
    under,
    while_pending,
)
from scheduler_core.controllers.api_server import admission_of
from scheduler_core.model.affinity import Affinity
from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Container, Pod, PodSpec
from scheduler_core.model.pod_defaults import with_own_defaults, without_label_keys
from scheduler_core.model.pod_spec import all_containers, node_terms
from scheduler_core.model.policy import PriorityClass, RuntimeClass
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import TOP_KINDS, Owner, workload_of
from scheduler_core.state import ClusterState

_DEFAULT_TOLERATIONS = with_own_defaults(PodSpec(), {}).tolerations
# The DaemonSet controller adds these to each of its pods.
_DAEMONSET_TOLERATIONS = re.compile(
    r"node\.kubernetes\.io/(not-ready|unreachable|unschedulable|\w+-pressure):No\w+"
)
_COMPARED_FIELDS = (
    "node_selector",
    "affinity",
    "topology_spread_constraints",
    "resources",
    "priority_class_name",
    "scheduler_name",
)


class PodSource:
    """A pod and its workload. Edits start from the pod, since webhooks may have added to it."""

    def __init__(self, pod: Pod, state: ClusterState) -> None:
        self.pod = pod
        self._admission = admission_of(state)
        self.kind, self.name = workload_of(pod)
        self.controller = owner = pod.metadata.controller
        version = self.kind in TOP_KINDS and KINDS[self.kind].api_version
        if not (owner and version and owner.api_version in ("", version)):
            self.kind, self.name = "Pod", pod.name
        self.workload: KubeObject | None = None
        if self.kind != "Pod":
            self.workload = state.objects.get(KINDS[self.kind], self.name, pod.namespace)
        self.pinned = self.kind == "DaemonSet" and _names_one_node(pod.spec)
        """Whether the DaemonSet controller set the node affinity, which no patch can change."""
        self._template = self._own_template()
        self.spec = self._as_written(state)
        """What edits change: the pod's spec without what admission and controllers added."""
        self._base = self._patched_spec()

    def edited(self, edits: Edits) -> PodSpec:
        return _applied(edits, self.spec)

    def is_in_place(self, edits: Edits) -> bool:
        """Whether the edits can be made without recreating the pod. Few fields are mutable."""
        allowed = ("gate", "toleration") if self.kind == "Pod" else ("gate",)
        return all(e.kind in allowed and not e.corrects_typo for e in edits if e.spec)

    def updated(self, edits: Edits) -> PodSpec:
        """The spec of the pod itself, after edits that are made in place."""
        return _applied(edits, self.pod.spec)

    def successor(self, pod: Pod, edits: Edits) -> Pod:
        """`pod`, made anew from the edited spec. Raises InputError if it would be refused."""
        return self._admission.admit(replace(pod, spec=self.completed(self.edited(edits))))

    def completed(self, spec: PodSpec) -> PodSpec:
        """The spec plus what admission added to this pod, as it will to the next."""
        own, written = self.pod.spec, self.spec
        return replace(
            spec,
            containers=_with_injected(spec.containers, own.containers),
            init_containers=_with_injected(spec.init_containers, own.init_containers),
            tolerations=spec.tolerations
            + tuple(t for t in own.tolerations if t not in written.tolerations),
            scheduling_gates=spec.scheduling_gates
            + tuple(g for g in own.scheduling_gates if g not in written.scheduling_gates),
        )

    def changes_template(self, edits: Edits) -> bool:
        if self.kind == "Pod" or self.is_in_place(edits):
            return False
        return bool(self.drift) or any(edit.spec and edit.kind != "recreate" for edit in edits)

    def patched(self, template: PodSpec, edits: Edits) -> PodSpec:
        """The template's spec, as the commands leave it."""
        edited = self.edited(edits)
        names, own = self._patch(edited), template.affinity or Affinity()
        changed = {
            f.name: getattr(edited, f.name) for f in fields(PodSpec) if f.encode_name in names
        }
        if self.pinned and (rules := changed.get("affinity")):
            changed["affinity"] = replace(rules, node_affinity=own.node_affinity)
        if "priority_class_name" in changed:
            changed |= {"priority": None, "preemption_policy": ""}
        return replace(template, **changed)

    def commands(self, edits: Edits) -> list[KubectlCommand]:
        namespace, itself = self.pod.namespace, f"pod/{self.pod.name}"
        if self.is_in_place(edits):
            patch = spec_patch(self.pod.spec, self.updated(edits))
            return [patching(itself, namespace, {"spec": patch})] if patch else []
        patch = self._patch(self.edited(edits))
        if self.kind == "Pod":
            anew = recreating(itself, namespace, patch and {"spec": patch})
            return [while_pending(itself, namespace, anew)]
        target, template = f"{self.kind.lower()}/{self.name}", under("spec.template.spec", patch)
        deleting = deleting_pending(self.pod)
        if not patch:
            return [deleting]
        if self.kind == "Job":
            return self._job_commands(target, patch)
        if self.kind == "Deployment":
            return [patching(target, namespace, template)]
        return [patching(target, namespace, template), deleting]

    def effects(self, edits: Edits) -> list[str]:
        """The side effects of patching the workload or recreating the pod."""
        title, effects = f"{self.kind} {self.name}", []
        if self.is_in_place(edits):
            pass
        elif self.kind == "Pod":
            effects.append("A pod cannot be changed this way, so it is deleted and recreated.")
        elif not self._patch(self.edited(edits)):
            effects.append(f"The pod is deleted, and {title} makes another.")
        elif self.kind == "Job":
            effects.append(
                f"A Job's template cannot be changed, so {title} is deleted and recreated. "
                "A suspended copy keeps it meanwhile, in case the new one is refused."
            )
        elif self.kind in ("ReplicaSet", "ReplicationController"):
            effects.append(f"{title} keeps its other pods as they are, so this one is deleted.")
        if self.kind == "Pod" and self.controller and any(edit.spec for edit in edits):
            effects.append(
                f"{self.controller.kind} {self.controller.name} owns the pod, and may put its "
                "own back. Make the change there to keep it."
            )
        if self.changes_template(edits):
            manager = self.workload and self.workload.metadata.controller
            if manager and manager.kind != "CronJob":
                effects.append(f"{manager.kind} {manager.name} owns {title}, and may undo this.")
            if drift := self.drift:
                effects.append(f"The patch also gives the template this pod's {listed(drift)}.")
        return effects

    @cached_property
    def drift(self) -> list[str]:
        """The fields in which the template differs from the pod."""
        if self._template is None:
            return []
        names = self._patch(self.spec)
        return sorted({"resources" if name.endswith("ontainers") else name for name in names})

    def _patch(self, spec: PodSpec) -> Patch:
        patch = spec_patch(self._base, spec)
        if self.kind != "Pod":
            # Admission fills these in from the class. A template seldom has them.
            template = self._template or PodSpec()
            if template.priority is None:
                patch.pop("priority", None)
            if not template.preemption_policy:
                patch.pop("preemptionPolicy", None)
        return patch

    def _job_commands(self, target: str, patch: Patch) -> list[KubectlCommand]:
        namespace = self.pod.namespace
        anew = recreating_job(target, namespace, patch)
        commands = [while_pending(f"pod/{self.pod.name}", namespace, anew)]
        parent = self.workload and self.workload.metadata.controller
        if parent and parent.kind == "CronJob":
            later = under("spec.jobTemplate.spec.template.spec", patch)
            commands.insert(0, patching(f"cronjob/{parent.name}", namespace, later))
        return commands

    def _own_template(self) -> PodSpec | None:
        if not isinstance(self.workload, Owner):
            return None
        template = self.workload.spec.template.spec
        names = {container.name for container in self.pod.spec.containers}
        related = template.containers and all(c.name in names for c in template.containers)
        return template if related else None

    def _as_written(self, state: ClusterState) -> PodSpec:
        spec = without_label_keys(self.pod.spec, self.pod.metadata.labels)
        classes = state.objects.of(PriorityClass).values()
        if not (spec.priority_class_name or spec.priority) and any(
            each.global_default for each in classes
        ):
            # The default class is younger than the pod, and its successor will get it.
            spec = replace(spec, priority=None, preemption_policy="")
        if self.kind == "Pod":
            return spec
        if template := self._template:
            return replace(
                spec,
                containers=_among(spec.containers, template.containers),
                init_containers=_among(spec.init_containers, template.init_containers),
                tolerations=template.tolerations,
                scheduling_gates=template.scheduling_gates,
            )
        runtime = state.objects.get(RuntimeClass, spec.runtime_class_name)
        added = runtime.scheduling.tolerations if runtime else ()
        own = (t for t in spec.tolerations if t not in added + _DEFAULT_TOLERATIONS)
        if self.pinned:
            own = (t for t in own if not _DAEMONSET_TOLERATIONS.fullmatch(str(t)))
        return replace(spec, tolerations=tuple(own))

    def _patched_spec(self) -> PodSpec:
        """The spec that the patch applies to. Where template and pod differ, the template's."""
        if self.kind == "Pod":
            return self.pod.spec
        if self._template is None:
            return self.spec
        try:
            made = self._admission.admit(replace(self.pod, spec=self._template)).spec
        except InputError:
            made = self._template
        made = without_label_keys(made, self.pod.metadata.labels)
        if self.pinned and self.spec.affinity:
            made = replace(made, affinity=self.spec.affinity)
        theirs = {c.name: c.resources for c in all_containers(made)}

        def resized(containers: tuple[Container, ...]) -> tuple[Container, ...]:
            return tuple(
                c if c.resources == theirs[c.name] else replace(c, resources=theirs[c.name])
                for c in containers
            )

        differing = {
            name: getattr(made, name)
            for name in _COMPARED_FIELDS
            if getattr(made, name) != getattr(self.spec, name)
        }
        return replace(
            self.spec,
            containers=resized(self.spec.containers),
            init_containers=resized(self.spec.init_containers),
            **differing,
        )


def _applied(edits: Edits, spec: PodSpec) -> PodSpec:
    for edit in in_order(edits):
        spec = edit.spec(spec) if edit.spec else spec
    return spec


def _names_one_node(spec: PodSpec) -> bool:
    terms = node_terms(spec)
    return len(terms) == 1 and [rule.operator for rule in terms[0].match_fields] == ["In"]


def _among(own: tuple[Container, ...], written: tuple[Container, ...]) -> tuple[Container, ...]:
    names = {container.name for container in written}
    return tuple(container for container in own if container.name in names)


def _with_injected(
    edited: tuple[Container, ...], own: tuple[Container, ...]
) -> tuple[Container, ...]:
    if len(edited) == len(own):
        return edited
    by_name = {container.name: container for container in edited}
    return tuple(by_name.get(container.name, container) for container in own)

"""The order in which manifests are applied, with the hooks of Helm and Argo CD."""

from scheduler_core.controllers.api_server import ADMISSION_KINDS
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import CronJob, Job, Owner, Rollout
from scheduler_core.simulate.manifests import Applied
from scheduler_core.simulate.sandbox import Sandbox

_MAKES_PODS = Pod | Owner | Rollout | CronJob


def in_order(sandbox: Sandbox, applied: list[Applied]) -> list[Applied]:
    """Without the hooks that do not run. A release that has a workload already is upgraded."""

    def release(obj: KubeObject) -> tuple[str, str]:
        return obj.namespace, obj.metadata.labels.get("app.kubernetes.io/instance", "")

    def is_idle(each: Applied) -> bool:
        return each.phase == "never" or (each.only_at_install and release(each.obj) in installed)

    main = (each.obj for each in applied if each.phase == "main" and isinstance(each.obj, Owner))
    installed = {release(obj) for obj in main if sandbox.state.objects.get(type(obj), obj.key)}
    if idle := [f"{each.obj.kind} {each.obj.name}" for each in applied if is_idle(each)]:
        sandbox.note(f"Left out, as hooks that this change does not run: {listed(idle)}.")
    return sorted((each for each in applied if not is_idle(each)), key=_apply_order)


def runs_once(applied: Applied) -> bool:
    """Such pods end before the next ones start, and so do not compete for room."""
    hook = applied.phase != "main" and isinstance(applied.obj, Pod | Job)
    return hook or isinstance(applied.obj, CronJob)


def _apply_order(applied: Applied) -> tuple[int, int, int]:
    """A hook that comes first runs before any ordinary object exists."""
    obj = applied.obj
    phase = ("before", "main", "after").index(applied.phase)
    if not isinstance(obj, _MAKES_PODS):
        return phase, applied.weight, not isinstance(obj, ADMISSION_KINDS)
    # An Argo Rollout may take its template from a Deployment.
    return phase, applied.weight, 4 if runs_once(applied) else 2 + isinstance(obj, Rollout)

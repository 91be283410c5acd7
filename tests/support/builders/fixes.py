"""Small clusters with one Pending pod, `default/web`."""

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes import find_fixes
from scheduler_core.model.pod import Pod
from tests.support.build import NOW, pod, state_of
from tests.support.kubectl import parse
from tests.support.manifests import container, manifest

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
TOLERATION = {"key": "dedicated", "operator": "Equal", "value": "batch", "effect": "NoSchedule"}
APPS = {"Job": "batch/v1", "CronJob": "batch/v1", "ReplicationController": "v1"}


def findings(*manifests, kubectl_flags=(), **options):
    state = state_of(*manifests)
    return find_fixes(
        state.objects.of(Pod)["default/web"],
        AnalysisContext(state, build_engine(), NOW, **options),
        kubectl_flags,
    )


def titles(*manifests):
    """Of the fixes that add no node."""
    return [fix.title for fix in findings(*manifests).fixes if not fix.adds_node]


def fix_of(kind, *manifests):
    fixes = findings(*manifests).fixes
    return next(fix for fix in fixes if [change.kind for change in fix.changes] == [kind])


def spec_patch(fix):
    patch = parse(fix.commands[0]).patch["spec"]
    return patch["template"]["spec"] if "template" in patch else patch


def owner(kind, name="web", api_version=None):
    reference = {"apiVersion": api_version or APPS.get(kind, "apps/v1"), "kind": kind, "name": name}
    return {"ownerReferences": [reference | {"controller": True}]}


def web(kind="Deployment", labels=None, **fields):
    """The Pending pod, as one of a workload that is called web too."""
    labels = {"app": "web"} | (labels or {})
    if kind == "Deployment":
        labels, meta = labels | {"pod-template-hash": "abc"}, owner("ReplicaSet", "web-abc")
    else:
        meta = owner(kind) if kind != "Pod" else {}
    return pod("web", labels=labels, meta=meta, **fields)


def workload(kind="Deployment", meta=None, **spec):
    template = {"spec": {"containers": [container()]} | spec}
    return manifest(APPS.get(kind, "apps/v1"), kind, "web", meta, spec={"template": template})


def rule(key, operator, *values):
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})

"""What is said to be missing once the state has moved on from its snapshot."""

import pytest

from scheduler_core import Explainer, build_engine
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.snapshot import Snapshot
from tests.support.build import NOW, node, pod, state_of
from tests.support.builders.explain import filler, mounting, web
from tests.support.manifests import anti_affinity, claim, manifest

SHY = anti_affinity(namespaceSelector={"matchLabels": {"team": "a"}})
LABELLED = web(labels={"app": "web"})

CASES = {
    "a kind that the pod needs": ("Service", [LABELLED], True),
    "a kind that it does not": ("Service", [web()], False),
    "a kind allowed since": ("Service", [LABELLED, manifest("v1", "Service", "s")], False),
    "budgets, with a pod to preempt": (
        "PodDisruptionBudget",
        [web(priority=9), filler("a", "n1")],
        True,
    ),
    "budgets, with none": ("PodDisruptionBudget", [web(), filler("a", "n1")], False),
    "namespaces that another pod selects": (
        "Namespace",
        [web(), pod("a", on="n1", affinity=SHY)],
        True,
    ),
    "namespaces that none selects": ("Namespace", [web(), pod("a", on="n1")], False),
    "classes, for a bound claim": (
        "StorageClass",
        [web(volumes=mounting("data")), claim(storageClassName="a", volumeName="v")],
        False,
    ),
    "claims": ("PersistentVolumeClaim", [web(volumes=mounting("data"))], True),
    "pods, though none has a node yet": ("", [web()], False),
}


@pytest.mark.parametrize(("forbidden", "objects", "noted"), CASES.values(), ids=CASES)
def test_only_a_forbidden_kind_that_bears_on_the_pod_is_missing(forbidden, objects, noted):
    source = Snapshot([], frozenset(KINDS.keys() - {forbidden}))
    explainer = Explainer.following(state_of(node("n1"), *objects), source, build_engine(), NOW)
    gaps = explainer.gaps_of(explainer.pod("default/web"))
    assert [gap.kind for gap in gaps] == [forbidden] * noted
    notes = explainer.explain("default/web").context.notes
    assert [note.text for note in notes if note.kind == "missing"] == [g.problem for g in gaps]

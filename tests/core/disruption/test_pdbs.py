"""Which PDBs cover a pod."""

from random import Random

from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.selectors import matches
from scheduler_core.state import Put
from tests.support.build import object_of, pod, state_of


def test_the_index_finds_what_trying_every_pdb_finds():
    draw, state, covered = Random(1), state_of(pod("web")), 0
    tracker = PDBTracker(state, state)

    def labels():
        return {key: draw.choice(["x", ""]) for key in draw.sample("abcd", draw.randint(0, 3))}

    for _ in range(200):
        rule = {"key": draw.choice("abcd"), "operator": draw.choice(["Exists", "DoesNotExist"])}
        selector = {"matchLabels": labels(), "matchExpressions": [rule] * draw.randint(0, 1)}
        meta = {"name": f"pdb{draw.randrange(8)}", "namespace": draw.choice(["default", "other"])}
        spec = {"selector": selector} if draw.random() < 0.9 else {}
        kind = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
        state.apply(Put(object_of(kind | {"metadata": meta, "spec": spec})))
        asked = object_of(pod("web", labels=labels()))
        expected = [
            pdb
            for _, pdb in sorted(state.objects.of(PodDisruptionBudget).items())
            if pdb.namespace == asked.namespace and pdb.spec.selector
            if matches(pdb.spec.selector.compiled(), asked.metadata.labels)
        ]
        assert tracker.covering(asked) == expected
        covered += len(expected)
    assert covered > 100

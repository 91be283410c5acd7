"""However a state came about, it decides as one built from scratch does."""

import msgspec
import pytest

from scheduler_core.state import ClusterState, Moment, Put
from tests.core.state.churn import Churn, answer
from tests.support.build import node, object_of, state_of

THEMES = ["mixed", "affinity", "spread", "volumes", "nominated", "preemption-mixed", "everything"]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("theme", THEMES)
def test_a_changed_state_decides_as_a_rebuilt_one(theme, seed):
    churn = Churn(theme, seed)
    for _ in range(30):
        for _ in range(churn.random.randint(1, 6)):
            churn.step()
        churn.check()


@pytest.mark.parametrize("theme", ["mixed", "affinity", "spread"])
@pytest.mark.parametrize("columns", [3, 4096])
def test_so_it_does_while_every_count_is_kept_up_to_date_or_evicted(theme, columns):
    churn = Churn(theme, 3)
    churn.state.pods.max_count_columns, churn.state.pods.few_pods = columns, -1
    for _ in range(60):
        churn.step()
        churn.check(2)


@pytest.mark.parametrize("theme", ["mixed", "volumes", "nominated"])
def test_forks_are_independent_both_ways(theme):
    family = [Churn(theme, 4)]
    for generation in range(3):
        family[-1].check(20)
        family.append(family[-1].fork(generation))
        for _ in range(6):
            for member in family:
                member.step()
                member.step()
            for member in family:
                member.check(3)


@pytest.mark.parametrize("theme", ["mixed", "volumes", "nominated"])
def test_a_moment_and_its_revision_reproduce_decisions(theme):
    churn = Churn(theme, 5)
    for _ in range(40):
        churn.step()
    while len(churn.state.moment().assumed) < 3:
        churn.assume()
    churn.state.nominations[min(churn.state.waiting)] = churn.state.nodes.names[0]
    moment = msgspec.json.decode(msgspec.json.encode(churn.state.moment()), type=Moment)

    later = ClusterState(churn.confirmed.values(), moment.revision)
    later.resume(moment)
    assert later.moment() == moment
    for pod in churn.probes:
        assert answer(later, pod) == answer(churn.state, pod)


def test_a_node_that_goes_down_is_unready_only_in_that_fork():
    state = state_of(node("a"), node("b"))
    assert state.nodes.unready.tolist() == [False, False]
    fork, down = state.fork(), {"conditions": [{"type": "Ready", "status": "False"}]}
    fork.apply(Put(object_of(node("b", status=down))))
    assert fork.nodes.unready.tolist() == [False, True]
    assert state.nodes.unready.tolist() == [False, False]


def test_a_moment_of_another_revision_is_refused():
    with pytest.raises(ValueError, match="at revision 0, not 7"):
        ClusterState().resume(Moment(7))

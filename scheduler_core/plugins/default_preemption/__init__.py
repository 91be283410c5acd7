"""DefaultPreemption: makes room for a pod by evicting pods of lower priority."""

from typing import Annotated

from msgspec import Meta

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.filtering import Filtering
from scheduler_core.framework.fit_error import fit_error_message, histogram, unresolvable_nodes
from scheduler_core.framework.plugin import Args, PostFilter
from scheduler_core.framework.results import Remedy, SchedulingError
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Count
from scheduler_core.model.text import error_list
from scheduler_core.plugins.default_preemption.choice import choose
from scheduler_core.plugins.default_preemption.extenders import vetted
from scheduler_core.plugins.default_preemption.search import NO_VICTIMS, Option, Search
from scheduler_core.state.arrays import Mask, rows_of

NOT_HELPFUL = "Preemption is not helpful for scheduling"


class PreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Count = 100


class DefaultPreemption(PostFilter):
    args_type = PreemptionArgs
    idle_points = ("preEnqueue",)

    def __init__(self, args: PreemptionArgs) -> None:
        super().__init__(args)
        if not (args.min_candidate_nodes_percentage or args.min_candidate_nodes_absolute):
            problem = "cannot be 0 together with minCandidateNodesAbsolute"
            raise InputError(problem, field="minCandidateNodesPercentage")

    def post_filter(self, cycle: Cycle, filtering: Filtering) -> Remedy:
        hopeless = unresolvable_nodes(filtering.blockers, cycle.nodes.all)
        if obstacle := _ineligibility(cycle, hopeless, ruled=bool(filtering.victim_rules)):
            return Remedy(f"preemption: not eligible due to {obstacle}.")
        try:
            return self._preempt(cycle, filtering, hopeless)
        except SchedulingError as error:
            raise SchedulingError(f"preemption: {error}") from error

    def _preempt(self, cycle: Cycle, filtering: Filtering, hopeless: Mask) -> Remedy:
        rows, search = rows_of(~hopeless), Search(filtering)
        enough = max(
            len(rows) * self.args.min_candidate_nodes_percentage // 100,
            self.args.min_candidate_nodes_absolute,
            1,
        )
        if search.rules.reclaiming or cycle.pods.any_below(cycle.info.priority):
            options = _find_options(cycle, search, rows, enough)
        else:
            options, search.reasons[NO_VICTIMS] = [], len(rows)
        if not options:
            if errors := [
                f'expected at least one victim pod on node "{n}"' for n in search.needless
            ]:
                raise SchedulingError(error_list(errors))
            body = histogram({**search.reasons, NOT_HELPFUL: len(cycle.nodes) - len(rows)})
            message = f"preemption: {fit_error_message(len(cycle.nodes), body)}"
            return Remedy(message, clear_nomination=True)
        limit = enough if cycle.thorough and len(options) > enough else 0
        if options := list(filter(None, map(search.completed, vetted(filtering, search, options)))):
            return Remedy(preemption=choose(cycle, options, limit))
        return Remedy("preemption: no candidate node for preemption")


def _find_options(cycle: Cycle, search: Search, rows: list[int], enough: int) -> list[Option]:
    """An explanation tries every node. Otherwise the search stops early, as kube-scheduler's."""
    if cycle.thorough or len(rows) <= enough:
        return search.options(search.promising(rows))
    start = cycle.draw(len(rows))
    rows = rows[start:] + rows[:start]
    options: list[Option] = []
    step = enough
    while rows and not (len(options) >= enough and any(not o.violations for o in options)):
        # Choosing victims takes as long on a few nodes as on many, so it waits until it could do.
        promising: list[int] = []
        while rows and (not promising or len(options) + len(promising) < enough):
            promising += search.promising(rows[:step])
            rows, step = rows[step:], 2 * step
        options += search.options(promising)
    return options


def _ineligibility(cycle: Cycle, hopeless: Mask, *, ruled: bool) -> str:
    if cycle.pod.spec.preemption_policy == "Never":
        return "preemptionPolicy=Never"
    row = cycle.nodes.row.get(cycle.nominated_node)
    if row is not None and not hopeless[row]:
        for info in cycle.pods.on(row):
            could_be_victim = ruled or info.priority < cycle.info.priority
            if could_be_victim and cycle.state.is_being_preempted(info.pod):
                return "a terminating pod on the nominated node"
    return ""

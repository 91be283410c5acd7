"""Extenders may strike candidate nodes off, or change their victims."""

from scheduler_core.framework.decision import PluginEvent
from scheduler_core.framework.extender import Extender, Victims, uid_of
from scheduler_core.framework.filtering import Filtering
from scheduler_core.framework.results import SchedulingError
from scheduler_core.framework.run_extenders import ignore_or_raise
from scheduler_core.plugins.default_preemption.search import Option, Search


def vetted(filtering: Filtering, search: Search, options: list[Option]) -> list[Option]:
    for extender in filtering.extenders:
        if not (options and extender.config.preempt_verb):
            continue
        try:
            accepted = _ask(filtering, search, extender, options)
        except SchedulingError as error:
            ignore_or_raise(filtering, extender, "PostFilter", error)
            continue
        result = f"accepted {len(accepted)} of {len(options)} candidate nodes"
        filtering.steps.append(PluginEvent("PostFilter", extender.name, result))
        options = accepted
    return options


def _ask(
    filtering: Filtering, search: Search, extender: Extender, options: list[Option]
) -> list[Option]:
    cycle, table = filtering.cycle, filtering.cycle.pods.table
    by_node = {cycle.nodes.names[option.row]: option for option in options}
    offer = {
        node: Victims([victim.pod for victim in table.at(option.victims)], option.violations)
        for node, option in by_node.items()
    }
    accepted = []
    for node, (uids, violations) in extender.preempt(cycle.pod, offer).items():
        row = cycle.nodes.row.get(node)
        if row is None:
            raise SchedulingError(f'nodeinfo not found for node name "{node}"')
        present = {uid_of(info.pod): info for info in cycle.pods.on(row)}
        if strangers := [uid for uid in uids if uid not in present]:
            raise SchedulingError(
                f"extender: {extender.config.url_prefix} claims to preempt pod "
                f"(UID: {strangers[0]}) on node: {node}, but the pod is not found on that node"
            )
        if uids:
            slots = table.slots_of(present[uid] for uid in uids)
            broken = tuple([search.overdrawn.get(slot, ()) for slot in slots.tolist()])
            accepted.append(Option(row, slots, violations, broken))
        elif not extender.config.ignorable:
            raise SchedulingError(f'expected at least one victim pod on node "{node}"')
    return accepted

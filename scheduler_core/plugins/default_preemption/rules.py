"""What the profile's other plugins have to say about victims."""

import numpy as np

from scheduler_core.framework.calling import call
from scheduler_core.framework.filtering import Filtering
from scheduler_core.framework.plugin import VictimRules
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.pod_info import PodInfo


class Rules:
    def __init__(self, filtering: Filtering) -> None:
        self._cycle = cycle = filtering.cycle
        self.plugins = filtering.victim_rules
        self.reclaiming = any(call("PostFilter", p.name, p.reclaims, cycle) for p in self.plugins)

    def possible_victims(self, nodes: Mask) -> Ints:
        """Their slots, in no order."""
        cycle, table = self._cycle, self._cycle.pods.table
        slots = table.on(nodes)
        if not self.reclaiming:
            slots = slots[table.priorities[slots] < cycle.info.priority]
        for plugin in self.plugins:
            slots = slots[call("PostFilter", plugin.name, self._verdicts, plugin, slots)]
        return slots

    def _verdicts(self, plugin: VictimRules, slots: Ints) -> Mask:
        cycle = self._cycle
        pods = cycle.pods.table.at(slots)
        return np.array([bool(plugin.may_evict(cycle, info)) for info in pods], dtype=bool)

    def completed(self, victims: list[PodInfo]) -> tuple[list[PodInfo], bool]:
        """With the pods that would have to go too, and whether every plugin will have that."""
        everyone = {info.key: info for info in victims}
        while True:
            asked = list(everyone.values())
            answers = [
                call("PostFilter", plugin.name, plugin.also_evicted, self._cycle, asked)
                for plugin in self.plugins
            ]
            everyone |= {info.key: info for more in answers for info in more or ()}
            if len(everyone) == len(asked):
                return asked, None not in answers

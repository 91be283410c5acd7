"""What the profile's other plugins have to say about victims."""

from scheduler_core.framework.calling import call
from scheduler_core.framework.filtering import Filtering
from scheduler_core.state.pod_info import PodInfo


class Rules:
    def __init__(self, filtering: Filtering) -> None:
        self._cycle = cycle = filtering.cycle
        self.plugins = filtering.victim_rules
        self.reclaiming = any(call("PostFilter", p.name, p.reclaims, cycle) for p in self.plugins)

    def possible_victims(self, row: int) -> list[PodInfo]:
        cycle, priority = self._cycle, self._cycle.info.priority
        pods = [i for i in cycle.pods.on(row) if self.reclaiming or i.priority < priority]
        for plugin in self.plugins:
            pods = [i for i in pods if call("PostFilter", plugin.name, plugin.may_evict, cycle, i)]
        return pods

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

"""What an autoscaler's Events say of whether a node will come, alone or against a simulation."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace

from scheduler_core.analysis.autoscaler_events import AutoscalerEvent, last_words
from scheduler_core.analysis.pod_forecast import Outcome, PodForecast, ago, of_incoming
from scheduler_core.controllers.autoscalers.common.plan import Incoming
from scheduler_core.model.karpenter import INITIALIZED, NODE_POOL
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.launches import Fate
from scheduler_core.state import ClusterState


class EventForecasts:
    def __init__(self, state: ClusterState, now: datetime) -> None:
        self._state, self._now = state, now

    def of(self, pod: Pod) -> PodForecast | None:
        """For a pod whose autoscaler cannot be simulated. None if none has spoken of it."""
        answers = [self._of(pod.key, said) for said in self._words(pod)]
        if len(answers) > 1 and not answers[0].is_coming:
            return replace(answers[0], why=" ".join(each.why for each in answers))
        return next(iter(answers), None)

    def weighed(
        self, ours: PodForecast, fate: Fate, incoming: Mapping[str, Incoming]
    ) -> PodForecast:
        """The simulation's answer, unless a recent event knows better or contradicts it."""
        pod, meant = self._state.waiting.get(ours.pod), fate.launch or fate.incoming
        if pod is None or (ours.outcome in ("ignored", "fits") and not ours.brief):
            return ours
        if ours.outcome == "stranded" and meant:
            return ours
        simulated = {meant.autoscaler} if meant else {each.autoscaler for each in fate.obstacles}
        for said in (each for each in self._words(pod) if each.is_recent(self._now)):
            if named := incoming.get(said.nominated("nodeclaim")):
                return of_incoming(pod.key, named, self._now)
            theirs, same = self._of(pod.key, said), said.autoscaler in simulated
            if theirs.is_coming:
                return _against_promise(ours, theirs, same)
            if same and _is_news(ours, said):
                return _against_refusal(ours, theirs)
        return ours

    def _words(self, pod: Pod) -> list[AutoscalerEvent]:
        """If one autoscaler brings a node, it does not matter that the other does not."""
        words = last_words(self._state, pod)
        return sorted(
            words, key=lambda said: not (said.promises_node and said.is_recent(self._now))
        )

    def _of(self, key: str, said: AutoscalerEvent) -> PodForecast:
        who, when = said.autoscaler, ago(said.event.last_seen, self._now)
        node = self._state.objects.get(Node, said.nominated("node"))
        if said.event.reason == "FailedScaleUp":
            brief = f"{who} failed to add a node"
            return _answer(key, "stuck", brief, f"{brief}{when}.")
        if not said.promises_node:
            refusal = "will not add a node" + f", as {said.limit}" * bool(said.limit)
            why = f"{who} said{when} that it {refusal}."
            return _answer(key, "refused", f"{who}: It {refusal}", why)
        if node and (INITIALIZED in node.metadata.labels or NODE_POOL not in node.metadata.labels):
            brief = f"{who} launches no node, as it expects the pod on {node.name}"
            return _answer(key, "stranded", brief, f"{brief}. It said so{when or ' in an Event'}.")
        name = said.nominated("nodeclaim") or said.nominated("node")
        deed = f"{who} assigned the pod to {name or 'one'}{when}"
        if who != "Karpenter":
            deed = f"{who} asked {f'the group {said.group} ' * bool(said.group)}for one{when}"
        if said.is_recent(self._now):
            brief = f"A node is on its way, says {who}" + f": {name}" * bool(name)
            found = _answer(key, "incoming", brief, f"A node is on its way: {deed}.")
        else:
            why = f"A node is overdue: {deed}, and the pod still waits."
            found = _answer(key, "stuck", f"A node that {who} asked for is overdue", why)
        return replace(found, node=name, pool=said.group, since=said.event.last_seen)


def _answer(key: str, outcome: Outcome, brief: str, why: str) -> PodForecast:
    return PodForecast(key, outcome, why, brief=brief, basis="events")


def _against_promise(ours: PodForecast, theirs: PodForecast, same: bool) -> PodForecast:
    """`same` says that the event is by the autoscaler that gave our answer."""
    if same and ours.outcome in ("incoming", "stuck"):
        return ours
    if same and ours.outcome == "refused":
        doubt = "kscheduler's simulation disagrees: by the input, no pool would launch one."
        return replace(theirs, why=f"{theirs.why} {doubt}", pools=ours.pools, disagrees=True)
    return theirs


def _is_news(ours: PodForecast, refusal: AutoscalerEvent) -> bool:
    """A refusal is overtaken by a node that was asked for after it."""
    if ours.outcome == "incoming":
        time = refusal.event.last_seen
        return bool(time and ours.since and time > ours.since)
    return ours.outcome in ("launch", "not judged")


def _against_refusal(ours: PodForecast, theirs: PodForecast) -> PodForecast:
    if ours.outcome == "not judged":
        return replace(theirs, why=f"{theirs.why} {ours.why}", pools=ours.pools)
    could = f"the pool {ours.pool} could launch {ours.instance_type or 'a node'}"
    if ours.outcome == "incoming":
        could = f"{ours.node}, which is on its way, has room"
    why = (
        f"{theirs.why} kscheduler's simulation disagrees: by the input, {could}. The cluster may "
        "have changed since, or something outside it is in the way, such as the cloud's capacity."
    )
    brief = f"{theirs.brief}, but the simulation disagrees"
    return replace(
        theirs, outcome="not judged", why=why, brief=brief, pool=ours.pool, disagrees=True
    )

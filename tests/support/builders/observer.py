"""Playing a stream of changes to an observer, on the stream's own clock."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from scheduler_core import Explainer, Explanation, build_engine
from scheduler_core.framework.trace import decode_trace, encode_trace
from scheduler_core.history.journal import decode_journal, encode_journal
from scheduler_core.live.observer.observer import ORDERING_TIMEOUT, Observer
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState, Delete, Put
from tests.support.build import HOSTNAME, NOW, object_of, snapshot_of
from tests.support.builders.plugins import node_terms, rule


class Stream:
    def __init__(self, snapshot=None):
        self.snapshot = snapshot
        self.entries = []
        """Each is a time, a change, and whether to explain it."""

    def observe(self, *engines):
        records = []
        state = ClusterState(self.snapshot.objects)
        observer = Observer(state, self.snapshot, engines or [build_engine()], records.append)
        for time, change, explain in self.entries:
            while observer.step(time):
                pass
            observer.see(time, change, explain=explain)
        while observer.step(self.entries[-1][0] + ORDERING_TIMEOUT + timedelta(seconds=1)):
            pass
        assert (state.revision, observer.skipped) == (len(self.entries), 0)
        return records

    def check_replays(self, records, engine=None):
        """The journal and each stored trace's Moment must be enough to decide the same again."""
        engine = engine or build_engine()
        journal = decode_journal(encode_journal(entry[:2] for entry in self.entries))
        state = ClusterState(self.snapshot.objects)
        for record in sorted(records, key=lambda record: record.decision.moment.revision):
            stored = decode_trace(encode_trace(record.decision), record.decision.nodes)
            for _, change in journal[state.revision : stored.moment.revision]:
                state.apply(change)
            then = state.fork()
            then.resume(stored.moment)
            if (pod := then.objects.of(Pod)[stored.pod]).awaits_node:
                again = engine.decide(then, pod, stored.time, seed=stored.seed)
                assert np.array_equal(again.feasible, stored.feasible), stored.pod
                assert np.array_equal(again.totals, stored.totals), stored.pod
                assert again.message == stored.message
            explainer = Explainer.following(state, self.snapshot, engine, stored.time)
            replayed = explainer.replay(stored, "reconstructed", bound_to=record.context.bound_to)
            if not record.message or record.agreement:
                assert replayed.verdict == verdict(record)


def verdict(record):
    return Explanation(record.decision, record.context).verdict


def on_host(name):
    return {"required": node_terms(rule(HOSTNAME, "In", name))}


class Script(Stream):
    """A stream written by hand. Changes are a millisecond apart unless it pauses."""

    def __init__(self, *manifests, forbidden=()):
        listed = frozenset(KINDS.keys() - set(forbidden))
        super().__init__(replace(snapshot_of(*manifests), listed_kinds=listed))
        self._now = NOW

    def pause(self, seconds=5):
        self._now += timedelta(seconds=seconds)

    def add(self, change, explain=True):
        self.pause(0.001)
        self.entries.append((self._now, change, explain))

    def put(self, *manifests, explain=True):
        for each in manifests:
            self.add(Put(object_of(each)), explain)

    def delete(self, manifest):
        obj = object_of(manifest)
        self.add(Delete(type(obj), obj.key))

    def bind(self, pod, node, explain=True):
        self.put(pod | {"spec": pod["spec"] | {"nodeName": node}}, explain=explain)

    def fail(self, pod, message="no room", reason="Unschedulable", **status):
        """Returns the pod as it is then."""
        condition = {"type": "PodScheduled", "status": "False", "reason": reason}
        failed = pod | {"status": {"conditions": [condition | {"message": message}]} | status}
        self.put(failed)
        return failed

    def records(self, *engines):
        records = self.observe(*engines)
        if len(engines) < 2:
            self.check_replays(records, *engines)
        return records

"""Asks why a node is still here."""

from datetime import timedelta

from scheduler_core.analysis.capacity.scale_down import ScaleDownCheck
from scheduler_core.model.node import Node
from tests.support.build import NOW
from tests.support.builders.capacity import trials_of
from tests.support.manifests import manifest

SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def judged(*manifests, name="n"):
    trials = trials_of(*manifests)
    return ScaleDownCheck(trials).judge(trials.state.objects.of(Node)[name])


def reasons_of(found):
    return [hold.reason for hold in found.holds]


def seconds_ago(seconds):
    return (NOW - timedelta(seconds=seconds)).isoformat()


def with_meta(obj, **meta):
    return obj | {"metadata": obj["metadata"] | meta}


def with_annotation(obj, key, value="true"):
    return with_meta(obj, annotations={key: value})


def karpenter_event(reason, message, kind="Node", name="n", seconds=5, by="karpenter"):
    fields = {"involvedObject": {"kind": kind, "name": name}, "source": {"component": by}}
    fields |= {"reason": reason, "message": message, "lastTimestamp": seconds_ago(seconds)}
    return manifest("v1", "Event", f"{name}.{reason}.{kind}.{seconds}".lower(), **fields)

from datetime import timedelta

import numpy as np
import pytest

from scheduler_core import InputError
from scheduler_core.analysis.usage.profiles import Profiles
from scheduler_core.analysis.usage.rollup import (
    WorkloadContainer,
    decode_rollup,
    encode_rollup,
    merged,
    roll_up,
)
from scheduler_core.analysis.usage.samples import FileSamples
from scheduler_core.model.pod import Pod
from scheduler_core.state import Delete, Put
from tests.support.build import NOW, object_of, snapshot_of
from tests.support.builders.usage import OVERSIZED, ago, member, pod_sample, profiles_of

WEB = WorkloadContainer("default", "StatefulSet", "web", "main")


def read(*manifests, journal=()):
    samples = FileSamples()
    samples.read(snapshot_of(*manifests).objects, NOW, journal)
    return samples


@pytest.mark.parametrize("seed", range(3))
def test_stored_parts_merge_into_the_true_percentiles(seed):
    random, size = np.random.default_rng(seed), 3000
    series = [WorkloadContainer("ns", "Deployment", f"w{i}", "c") for i in random.permutation(30)]
    rows = np.sort(random.integers(30, size=size))
    seconds = 1_750_000_000 + 3600 * random.integers(200, size=size)
    amounts = [random.lognormal(mean, 2, size).astype(np.int64) for mean in (5, 20)]
    table = np.stack([rows, seconds, *amounts])
    parts = [roll_up(series, *part) for part in np.array_split(table, 7, axis=1)]
    whole = merged([decode_rollup(encode_rollup(part)) for part in parts[::-1]])
    assert encode_rollup(whole) == encode_rollup(roll_up(series, *table))
    for row, one in enumerate(whole.containers):
        own = table[:, rows == series.index(one)]
        assert (whole.samples()[row], whole.hours()[row]) == (own.shape[1], len(set(own[1])))
        for resource, values, least in (("cpu", own[2], 1), ("memory", own[3], 2**20)):
            assert whole.percentile(resource, 100)[row] == values.max()
            for percent in (50, 95):
                true = np.percentile(values, percent, method="inverted_cdf")
                assert true <= whole.percentile(resource, percent)[row] <= max(true * 1.04, least)


def test_a_later_or_damaged_format_is_refused():
    data = encode_rollup(merged([]))
    assert decode_rollup(data).containers == []
    with pytest.raises(InputError, match="version 2: upgrade"):
        decode_rollup(b"KSU\x02" + data[4:])
    with pytest.raises(InputError, match="damaged"):
        decode_rollup(data[:-3])


def ready(status, **span):
    condition = {"type": "Ready", "status": status, "lastTransitionTime": ago(**span)}
    return {"phase": "Running", "startTime": ago(days=1), "conditions": [condition]}


CASES = {
    "settled": (ready("True", minutes=6), {}, 1),
    "just started": ({"startTime": ago(minutes=4)}, {}, 0),
    "just restarted": (ready("True", minutes=1), {}, 0),
    "not ready": (ready("False", hours=1), {}, 0),
    "finished": ({"phase": "Succeeded"}, {}, 0),
    "of an earlier pod": ({"startTime": ago(minutes=6)}, {"at": ago(minutes=8)}, 0),
    "stale": ({}, {"at": ago(minutes=16)}, 0),
    "a failed reading": ({}, {"cpu": "0", "memory": "0"}, 0),
    "idle": ({}, {"cpu": "0"}, 1),
}


@pytest.mark.parametrize(("status", "sample", "count"), CASES.values(), ids=CASES)
def test_which_samples_count(status, sample, count):
    assert len(read(member("web-0", "n0", status=status), pod_sample("web-0", **sample))) == count


def test_a_sample_stays_with_its_workload_when_the_pod_has_gone():
    first = pod_sample("web-0", "2")
    changes = [
        Put(object_of(first)),
        Delete(Pod, "default/web-0"),
        Put(object_of(pod_sample("web-0", "9", at=ago(seconds=1)))),
        Put(object_of(member("web-1", "n0"))),
        Put(object_of(pod_sample("web-1", "1"))),
    ]
    samples = read(member("web-0", "n0"), first, journal=[(NOW, change) for change in changes])
    profile = Profiles(samples.rollup()).get(WEB)
    assert (profile.samples, profile.cpu.peak) == (2, 2000)


def test_few_or_old_samples_are_in_doubt():
    assert profiles_of(OVERSIZED).get(WEB).doubt(NOW) == ""
    assert "two hours old" in profiles_of(OVERSIZED).get(WEB).doubt(NOW + timedelta(hours=3))
    assert "from 2 hours" in profiles_of(OVERSIZED, hours=[0, 48]).get(WEB).doubt(NOW)
    around_noon = profiles_of(OVERSIZED, hours=[0, 0.001])
    assert around_noon.get(WEB).hours == 1
    assert "one instant" in around_noon.too_few(2)

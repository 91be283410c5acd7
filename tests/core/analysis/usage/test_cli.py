import json
from datetime import timedelta

import pytest

from scheduler_core.framework.config import SchedulerConfig, dump_config
from scheduler_core.history.journal import encode_journal
from scheduler_core.history.range_file import RangeFile, encode_range
from scheduler_core.snapshot import dumps
from scheduler_core.state import Put
from tests.support.build import NOW, object_of, snapshot_of
from tests.support.builders.usage import OVERSIZED, ago, moment, node_sample, pod_sample
from tests.support.cli import as_json, run
from tests.support.manifests import listing


@pytest.fixture
def saved(tmp_path):
    def save(name, manifests):
        (tmp_path / name).write_text(json.dumps(listing(*manifests)))
        return str(tmp_path / name)

    return save


def test_one_dump_is_too_little_and_a_day_of_them_is_enough(saved):
    files = [saved(f"{hour}.json", moment(OVERSIZED, hour)) for hour in range(24)]
    alone = run("simulate", "right-size", "-f", files[0])
    assert (alone.exit_code, "one instant" in alone.stdout) == (1, True)
    day = run("simulate", "right-size", "-f", files[0], *files)
    assert (day.exit_code, "would free 2 more nodes" in day.stdout) == (0, True)
    assert "kubectl patch statefulset/web -n default" in day.stdout
    assert "0.json adds no sample" in day.stderr


def test_a_range_holds_its_samples(tmp_path):
    journal = [
        (NOW - timedelta(hours=hour), Put(object_of(pod_sample("web-0", at=ago(hours=hour)))))
        for hour in (2, 1, 0)
    ]
    parts = dump_config(SchedulerConfig()), dumps(snapshot_of(*OVERSIZED)), encode_journal(journal)
    path = tmp_path / "range.ksr"
    path.write_bytes(encode_range(RangeFile(NOW - timedelta(hours=3), NOW, *parts)))
    result = as_json("simulate", "right-size", "-f", str(path), "--min-hours", "3")
    assert (result["freed"], result["workloads"][0]["changes"][0]["samples"]) == (2, 3)
    assert "less than a day" in result["notes"][0]


def test_colocation(saved):
    dump = saved("now.json", [*OVERSIZED, node_sample("n0", "600m", "100Mi")])
    fits = run("simulate", "colocation", "-f", dump, "--memory", "50Mi")
    assert (fits.exit_code, fits.stdout[:12]) == (0, "2 batch pods")
    for bad in ("0", "lots"):
        refused = run("simulate", "colocation", "-f", dump, "--cpu", bad)
        assert (refused.exit_code, "--cpu: " in refused.stderr) == (2, True)
    bare = run("simulate", "colocation", "-f", saved("bare.json", OVERSIZED))
    assert (bare.exit_code, "pods.metrics.k8s.io" in bare.stderr) == (1, True)

"""The files that a reader is taken to have."""

import json
import shutil

import yaml

from scheduler_core.framework.config import SchedulerConfig, dump_config
from scheduler_core.history.journal import encode_journal
from scheduler_core.history.range_file import RangeFile, encode_range
from scheduler_core.snapshot import dumps
from tests.docs.manual import ROOT, blocks, named_files
from tests.support.build import NOW, config, snapshot_of
from tests.support.builders.history import at, fragmenting
from tests.support.builders.rebalance import LOPSIDED
from tests.support.builders.usage import OVERSIZED, moment
from tests.support.builders.what_if import TWO, running, workload
from tests.support.manifests import listing, manifest

EXAMPLE = named_files("docs/getting-started.md")["cluster.yaml"]


def lay_out(page, folder):
    """The checkout's examples, the manual's small cluster, and then the page's own files."""
    for name in ("deploy", "examples"):
        shutil.copytree(ROOT / name, folder / name)
    files = {
        "cluster.yaml": EXAMPLE,
        "cluster.json": json.dumps(yaml.safe_load(EXAMPLE)),
        "new.yaml": yaml.safe_dump(workload("new", 2)),
    }
    for name, content in (files | _FURTHER.get(page, dict)() | named_files(page)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def example_objects():
    """The small cluster, with what an API server demands beyond what kscheduler does."""
    objects = json.loads(json.dumps(yaml.safe_load(EXAMPLE)["items"]))
    for each in objects:
        for owner in each["metadata"].get("ownerReferences", ()):
            owner |= {"apiVersion": "apps/v1", "uid": f"uid-{owner['name']}"}
    return [manifest("v1", "Namespace", "shop"), *objects]


def _a_past():
    past = fragmenting()
    parts = dump_config(SchedulerConfig()), dumps(past.snapshot), encode_journal(past.journal)
    return {
        "prod-1070-1536.ksr": encode_range(RangeFile(NOW, at(60), *parts)),
        "now.yaml": yaml.safe_dump(config()),
        "proposed.yaml": blocks("docs/configuration.md", "yaml")[0],
    }


def _a_day_of_snapshots():
    names = ["newest.json.gz", *(f"earlier/{hour}.json.gz" for hour in range(1, 24))]
    return {name: dumps(snapshot_of(*moment(OVERSIZED, hour))) for hour, name in enumerate(names)}


def _two_zones_and_a_chart():
    manifest = named_files("docs/rollouts.md")["web.yaml"]
    old = yaml.safe_load(manifest.replace("fast", "safe"))
    return {
        "two-zones.json": json.dumps(listing(*running(*TWO, old))),
        "chart/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
        "chart/templates/new.yaml": yaml.safe_dump(workload("new", 2, "100m")),
    }


_FURTHER = {
    "docs/rollouts.md": _two_zones_and_a_chart,
    "docs/rebalancing.md": lambda: {"cluster.json": json.dumps(listing(*LOPSIDED))},
    "docs/replay.md": _a_past,
    "docs/right-sizing.md": _a_day_of_snapshots,
}

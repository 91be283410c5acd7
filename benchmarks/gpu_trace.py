"""Spreading against bin-packing on a production GPU trace: `python benchmarks/gpu_trace.py PATH`.

PATH is the folder `data/csv` of hkust-adsl/kubernetes-scheduler-simulator (Apache-2.0), from
Weng et al., "Beware of Fragmentation", USENIX ATC 2023. Tasks arrive and never leave.
"""

import argparse
import csv
import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from scheduler_core import InputError, build_engine
from scheduler_core.analysis.replay import from_dump
from scheduler_core.analysis.replay.player import play
from scheduler_core.analysis.replay.script import Script
from scheduler_core.framework.config import PluginConfig, ProfileConfig, SchedulerConfig
from scheduler_core.model.requests import pod_requests
from scheduler_core.snapshot import loads

NODES = "openb_node_list_all_node.csv"
TASKS = "openb_pod_list_gpuspec33.csv"
GPU = "nvidia.com/gpu"
MODEL = "nvidia.com/gpu.product"
# The trace counts seconds from an unstated day.
EPOCH = datetime(2023, 1, 1, tzinfo=UTC)

STRATEGIES = {
    "LeastAllocated": {"type": "LeastAllocated"},
    "MostAllocated, GPUs weighted 10": {
        "type": "MostAllocated",
        "resources": [{"name": "cpu"}, {"name": "memory"}, {"name": GPU, "weight": 10}],
    },
}


def amounts(row, gpu_column):
    gpus = {GPU: row[gpu_column]} if int(row[gpu_column]) else {}
    return {"cpu": f"{int(row['cpu_milli'])}m", "memory": f"{int(row['memory_mib'])}Mi"} | gpus


def node(row):
    labels = {"kubernetes.io/hostname": row["sn"]} | ({MODEL: row["model"]} if row["model"] else {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": row["sn"], "labels": labels},
        "status": {"allocatable": amounts(row, "gpu") | {"pods": "110"}},
    }


def pod(row):
    """A task that wants a share of a GPU takes a whole one."""
    wanted = amounts(row, "num_gpu")
    resources = {"requests": wanted, "limits": wanted}
    spec = {"containers": [{"name": "task", "image": "task", "resources": resources}]}
    if row["gpu_spec"]:
        rule = {"key": MODEL, "operator": "In", "values": sorted({*row["gpu_spec"].split("|")})}
        terms = {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        spec["affinity"] = {"nodeAffinity": required}
    created = EPOCH + timedelta(seconds=int(row["creation_time"]))
    meta = {"name": row["name"], "namespace": "trace", "creationTimestamp": created.isoformat()}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}


def converted(path, convert):
    try:
        with path.open(newline="", encoding="utf-8") as stream:
            rows = csv.DictReader(stream, restval="")
            return [convert(row) for row in rows]
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=str(path)) from None
    except KeyError as error:
        raise InputError(f"has no column {error}", file=str(path)) from None
    except ValueError as error:
        raise InputError(str(error), file=str(path), obj=f"line {rows.line_num}") from None


def convert(folder):
    """The trace as a dump of nodes and Pending pods, in JSON."""
    items = converted(folder / NODES, node) + converted(folder / TASKS, pod)
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode()


def engine(strategy):
    fit = PluginConfig("NodeResourcesFit", {"scoringStrategy": strategy})
    return build_engine(SchedulerConfig(profiles=(ProfileConfig(plugin_config=(fit,)),)))


def summary(played):
    state, totals = played.state, played.metrics.totals
    unplaced = state.waiting.values()
    wanted = [pod_requests(each)[0].get(GPU, 0) for each in unplaced]
    gpu_rows = state.nodes.allocatable(GPU).nonzero()[0].tolist()
    return {
        "unplaced pods": totals.pending,
        "of those, accepting only some models": sum(bool(each.spec.affinity) for each in unplaced),
        "of those, wanting several GPUs": sum(gpus > 1 for gpus in wanted),
        "free GPUs": totals.free_gpus,
        "stranded GPUs": totals.stranded_gpus,
        "pods without a GPU on GPU nodes": sum(
            GPU not in info.requests for row in gpu_rows for info in state.pods.on(row)
        ),
        "nodes in use": played.metrics.series.nodes_in_use[-1],
    }


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help=f"the folder with {NODES} and {TASKS}")
    parser.add_argument("--seed", type=int, default=0, help="decides how ties fall")
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write the trace as a dump")
    options = parser.parse_args(argv)
    try:
        dump = convert(options.path)
        recording = from_dump(loads(dump))
    except InputError as error:
        parser.error(str(error))
    if options.save:
        options.save.write_bytes(dump)
    for name, strategy in STRATEGIES.items():
        wall, cpu = time.perf_counter(), time.process_time()
        played = play(Script(recording), engine(strategy), seed=options.seed)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{name}: {wall:.1f} s, {cpu:.1f} s of CPU")
        for title, number in summary(played).items():
            print(f"  {title}: {number:,}", flush=True)


if __name__ == "__main__":
    main()

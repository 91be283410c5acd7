"""The converter of benchmarks/gpu_trace.py, on rows that are made up."""

import pytest

from benchmarks import gpu_trace
from scheduler_core.analysis.replay import from_dump
from scheduler_core.analysis.replay.player import play
from scheduler_core.analysis.replay.script import Script
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.requests import pod_requests
from scheduler_core.snapshot import loads

NODES = """sn,cpu_milli,memory_mib,gpu,model
plain,8000,4096,0,
old,8000,4096,2,K1
new,8000,4096,2,Z9
"""
TASKS = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time
pair,1000,512,2,1000,,30,40
share,1500,256,1,250,Z9|Y8|Z9,10,11
any,1500,256,1,1000,,20,21
"""


@pytest.fixture
def trace(tmp_path):
    (tmp_path / gpu_trace.NODES).write_text(NODES)
    (tmp_path / gpu_trace.TASKS).write_text(TASKS)
    return tmp_path


def test_a_share_becomes_a_whole_gpu_of_an_accepted_model(trace):
    snapshot = loads(gpu_trace.convert(trace))
    share = next(pod for pod in snapshot.of(Pod) if pod.name == "share")
    assert pod_requests(share)[0] == {"cpu": 1500, "memory": 256 * 2**20, gpu_trace.GPU: 1}
    assert [n.name for n in snapshot.of(Node) if gpu_trace.GPU not in n.status.allocatable] == [
        "plain"
    ]
    for strategy in gpu_trace.STRATEGIES.values():
        played = play(Script(from_dump(snapshot)), gpu_trace.engine(strategy))
        assert played.state.pods.get("trace/share").pod.spec.node_name == "new"


def test_tasks_never_leave_so_spreading_leaves_no_room_for_a_pair(trace, capsys):
    gpu_trace.main([str(trace)])
    spread, packed = (set(part.splitlines()) for part in capsys.readouterr().out.split("Most"))
    assert {"  unplaced pods: 1", "  of those, wanting several GPUs: 1", "  free GPUs: 2"} <= spread
    assert {"  unplaced pods: 0", "  free GPUs: 0", "  nodes in use: 2"} <= packed


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        (NODES.replace("8000,4096,2,K1", "many,4096,2,K1"), "line 3: invalid literal"),
        (NODES.replace("model", "kind"), "has no column 'model'"),
    ],
)
def test_bad_rows(trace, capsys, rows, problem):
    (trace / gpu_trace.NODES).write_text(rows)
    with pytest.raises(SystemExit):
        gpu_trace.main([str(trace)])
    assert f"{gpu_trace.NODES}: {problem}" in capsys.readouterr().err

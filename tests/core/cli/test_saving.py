import json
import resource
import subprocess
import sys

from tests.support.build import node


def test_a_snapshot_that_cannot_be_written_leaves_the_old_one(tmp_path):
    (old := tmp_path / "old.json.gz").write_text("whole")
    (dump := tmp_path / "dump.json").write_text(json.dumps(node("n1")))
    program = [sys.executable, "-B", "-c", "from scheduler_core.cli import app; app()"]
    done = subprocess.run(
        [*program, "snapshot", old, "-f", dump],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "cannot be written" in done.stderr) == (2, True)
    assert old.read_text() == "whole"

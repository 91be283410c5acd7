import json

from tests.support.build import node
from tests.support.cli import run


def test_a_snapshot_that_cannot_be_written_leaves_the_old_one(tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (old := tmp_path / "old.json.gz").write_text("whole")
    monkeypatch.setattr(type(old), "write_bytes", fill_the_disk)
    (dump := tmp_path / "dump.json").write_text(json.dumps(node("n1")))
    assert run("snapshot", str(old), "-f", str(dump)).exit_code == 2
    assert old.read_text() == "whole"

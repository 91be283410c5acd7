import gc
import json
import subprocess
import sys
from contextlib import ExitStack

from scheduler_core.framework.config import KIND
from scheduler_core.model.garbage_collection import collector_paused
from tests.support.build import node, pod


def test_the_collector_runs_again_after_the_outermost_pause():
    with collector_paused():
        with collector_paused():
            assert not gc.isenabled()
        assert not gc.isenabled()
    assert gc.isenabled()


def test_a_pause_that_ends_while_another_begins_does_not_stop_the_collector(monkeypatch):
    other_thread, is_enabled = ExitStack(), gc.isenabled
    other_thread.enter_context(collector_paused())

    def interrupted():
        answer = is_enabled()
        other_thread.close()
        return answer

    monkeypatch.setattr(gc, "isenabled", interrupted)
    with collector_paused():
        pass
    running = is_enabled()
    gc.enable()
    assert running


def test_a_command_that_ends_frees_nothing_but_keeps_its_output_and_its_code():
    program = """
from scheduler_core.model.garbage_collection import leave_memory_to_the_system

class Cluster:
    def __del__(self):
        print("freed")

def command():
    cluster = Cluster()
    print("the answer", end="")
    raise SystemExit(3)

try:
    command()
except SystemExit as ending:
    leave_memory_to_the_system(ending)
    raise
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "the answer")


def test_cycles_do_not_pile_up_after_a_command_has_loaded_its_cluster():
    program = """
from scheduler_core.model.garbage_collection import begin_process, collector_paused

class Fork:
    alive = most = 0

    def __init__(self):
        self.parts = [[self] for _ in range(500)]
        Fork.alive += 1
        Fork.most = max(Fork.most, Fork.alive)

    def __del__(self):
        Fork.alive -= 1

begin_process()
with collector_paused():
    pass
for _ in range(1000):
    Fork()
print(Fork.most)
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 50


def test_a_command_flushes_the_file_that_an_installed_plugin_left_open(tmp_path):
    (tmp_path / "diary.py").write_text("""
from scheduler_core.plugin_api import Filter

class Diary(Filter):
    def __init__(self, args):
        super().__init__(args)
        self.file = open("diary.txt", "a")

    def filter(self, cycle, data, nodes):
        self.file.write(cycle.pod.name)
        return []
""")
    (info := tmp_path / "diary-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: diary\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[kscheduler.plugins]\nDiary = diary:Diary\n")
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Diary"}]}}}
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": KIND, "profiles": [profile]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "dump.json").write_text(json.dumps([node("a"), pod("web")]))
    command = [sys.executable, "-c", "from kscheduler_ui.cli import main; main()", "simulate"]
    subprocess.run(
        [*command, "-f", "dump.json", "--config", "config.json"], cwd=tmp_path, check=True
    )
    assert (tmp_path / "diary.txt").read_text() == "web"

"""What only a real process shows: terminals, pipes, signals and imports."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler_core.snapshot import dumps
from tests.core.state.churn import recorded_cluster
from tests.support.build import node, pod
from tests.support.cli import CLUSTER, HOSTILE, SHOWN, on_terminal, run, spawn, unstyled


@pytest.mark.parametrize("columns", [80, 120])
def test_text_wraps_between_words(dump, columns):
    argv = "explain", "-f", dump(*CLUSTER), "web", "urgent"
    shown = unstyled(on_terminal(*argv, columns=columns)[0])
    assert columns - 15 < max(map(len, shown.splitlines())) <= columns
    piped = run(*argv).stdout
    assert "\x1b" not in piped
    assert " ".join(shown.split()).startswith(piped.splitlines()[0])


def test_long_node_names_are_not_folded_in_the_table_of_scores(dump):
    names = [f"ip-10-0-{i}-17.eu-west-1.compute.internal" for i in range(3)]
    shown, _ = on_terminal("explain", "-f", dump(*map(node, names), pod("web")), "web")
    lines = [line.split() for line in unstyled(shown).splitlines()]
    assert ["Plugin", "A", "B", "C"] in lines
    assert sorted(line[1] for line in lines if line[:1] in (["A:"], ["B:"], ["C:"])) == names


def test_a_spinner_goes_only_to_a_terminal_on_stderr(dump):
    argv = "simulate", "-f", dump(*CLUSTER), "-o", "json"
    shown, output = on_terminal(*argv, stream="stderr")
    assert "Scheduling" in shown
    assert json.loads(output)["placements"]
    assert "Scheduling" not in run(*argv).stderr


@pytest.mark.parametrize(
    "argv",
    [
        ["explain", "--pending"],
        ["explain", f"default/{HOSTILE}", "--node", HOSTILE],
        ["explain", "shop/absent" + HOSTILE],
        ["simulate"],
    ],
)
def test_names_and_messages_stay_text(dump, argv):
    said = {"conditions": [{"type": "PodScheduled", "status": "False", "message": HOSTILE}]}
    path = dump(node(HOSTILE), node("n2"), pod(HOSTILE, status=said), pod("plain"))
    result = run(*argv, "-f", path)
    assert SHOWN in result.output
    assert not {"\x1b", "\x9b", "\u202e"} & set(result.output)


def test_json_escapes_them_without_changing_them(dump):
    output = run("explain", "--pending", "-f", dump(node(HOSTILE), pod("p")), "-o", "json").stdout
    assert output.isascii()
    assert json.loads(output)["decisions"][0]["node"] == HOSTILE


def test_an_output_that_cannot_take_arrows(dump):
    with spawn("explain", "-f", dump(*CLUSTER), "web", env={"PYTHONIOENCODING": "ascii"}) as child:
        assert b"3 nodes ? TaintToleration" in child.communicate()[0]
    assert child.returncode == 0


@pytest.mark.parametrize("argv", [["explain", "--pending", "-o", "json"], ["simulate"]])
def test_a_reader_that_leaves_is_no_error_and_no_verdict(dump, argv):
    reading, writing = os.pipe()
    os.close(reading)
    with spawn(*argv, "-f", dump(node("n1"), pod("a", on="n1"), pod("b")), stdout=writing) as child:
        os.close(writing)
        assert (child.communicate()[1], child.returncode) == (b"", 141)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk(dump):
    argv = "explain", "web", "-f", dump(*CLUSTER)
    with Path("/dev/full").open("wb") as full, spawn(*argv, stdout=full) as child:
        complaint = child.communicate()[1]
    assert complaint == b"Error: the output cannot be written: No space left on device\n"
    assert child.returncode == 2


def test_ctrl_c_ends_it_quietly():
    # A job in the background inherits an ignored SIGINT.
    def listen():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with spawn("simulate", "-f", "-", stdin=subprocess.PIPE, preexec_fn=listen) as child:
        # More than a pipe holds, so the command is reading by the time this returns.
        child.stdin.write(b" " * 2**21)
        child.send_signal(signal.SIGINT)
        assert b"Traceback" not in child.communicate()[1]
    assert child.returncode == 130


UNUSED = {"django", "urllib3", "yaml", "scheduler_core.cli.live", "scheduler_core.rebalance"}


@pytest.mark.parametrize(
    ("command", "needed", "unused"),
    [
        ("explain web", "numpy", {"rich", "scheduler_core.cli.simulate"}),
        (
            "simulate spare",
            "numpy",
            {"scheduler_core.cli.explain", "scheduler_core.analysis.fixes"},
        ),
        ("--version explain", "typer", {"numpy", "scheduler_core.model.pod"}),
    ],
)
def test_a_command_imports_only_what_it_uses(dump, command, needed, unused):
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from kscheduler_ui.cli import main; main()"
    )
    argv = sys.executable, "-c", program, *command.split(), "-f", dump(*CLUSTER), "-o", "json"
    done = subprocess.run(argv, capture_output=True, text=True)
    imported = set(done.stderr.splitlines()[-1].split())
    assert done.stdout
    assert needed in imported
    assert not imported & (UNUSED | unused)


def test_the_same_input_gives_the_same_bytes_in_another_process(tmp_path):
    path = tmp_path / "cluster.json.gz"
    snapshot = recorded_cluster("mixed", 1)
    path.write_bytes(dumps(snapshot))
    pods = [obj.key for obj in snapshot.objects if obj.kind == "Pod"]
    outputs = set()
    for seed in "12":
        argv = "explain", *pods, "-f", str(path), "-o", "json"
        with spawn(*argv, env={"PYTHONHASHSEED": seed}) as child:
            outputs.add(child.communicate()[0])
    (output,) = outputs
    assert len(json.loads(output)["decisions"]) == len(pods)

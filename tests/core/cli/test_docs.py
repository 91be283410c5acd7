"""docs/cli.md says what the commands do."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

import scheduler_core
from tests.core.cli.running import as_json, run

PAGE = (Path(__file__).parents[3] / "docs" / "cli.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def names_in_tables(heading):
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))))


@pytest.fixture(autouse=True)
def example_cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cluster.yaml").write_text(blocks("yaml")[0])


@pytest.mark.parametrize(
    "example", "".join(blocks("console")).split("$ kscheduler ")[1:], ids=lambda text: text[:30]
)
def test_commands(example):
    command, _, want = example.partition("\n")
    got = run(*shlex.split(command)).stdout
    assert doctest.OutputChecker().check_output(want.replace("...\n", "..."), got, doctest.ELLIPSIS)


def test_python():
    example = doctest.DocTestParser().get_doctest(blocks("pycon")[0], {}, "cli.md", None, 0)
    assert doctest.DocTestRunner(verbose=False).run(example) == (0, len(example.examples))
    assert names_in_tables("Python") == set(scheduler_core.__all__)


def test_every_field_is_listed():
    (decision,) = as_json("explain", "-f", "cluster.yaml", "web")["decisions"]
    assert names_in_tables("Fields of explain") == {*decision, *decision["nodes"][0]}
    assert names_in_tables("Fields of simulate") == set(as_json("simulate", "-f", "cluster.yaml"))

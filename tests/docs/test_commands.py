"""The commands of the README and the manual are run."""

from itertools import chain, takewhile

import pytest

from tests.docs.commands import NOT_RUN, PROGRAMS, SHELLS, commands_of
from tests.docs.files import example_objects, lay_out
from tests.docs.manual import PAGES, fences
from tests.docs.terminal import Terminal
from tests.support.cli import run

ALL = [command for page in PAGES for command in commands_of(page)]
TO_RUN = {page: [c for c in ALL if c.page == page and not c.excuse] for page in PAGES}


def in_process(commands):
    """After a `cd`, commands depend on what the shell has done."""
    return [c for c in takewhile(lambda c: c.words[0] != "cd", commands) if c.needs_only_files]


def test_every_command_is_run_or_has_a_reason_not_to_be():
    assert [str(c) for c in ALL if not c.excuse and c.words[0] not in PROGRAMS] == []
    assert set(NOT_RUN) - {command.excuse for command in ALL} == set()


def test_no_command_hides_in_another_kind_of_block():
    others = [text for page in PAGES for kind, text in fences(page) if kind not in SHELLS]
    assert [text for text in others if text.split()[0] in {"$", *PROGRAMS}] == []


@pytest.mark.parametrize("page", [page for page in PAGES if in_process(TO_RUN[page])])
def test_on_files(page, tmp_path, monkeypatch):
    lay_out(page, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    for command in in_process(TO_RUN[page]):
        words = [sorted(tmp_path.glob(w)) if "*" in w else [w] for w in command.words[1:]]
        result = run(*map(str, chain(*words)))
        command.check(result.exit_code, result.stdout, result.stderr)


@pytest.mark.full
@pytest.mark.parametrize("page", [p for p in PAGES if TO_RUN[p] != in_process(TO_RUN[p])])
def test_in_a_shell_with_a_cluster(page, api, tmp_path, tmp_path_factory):
    lay_out(page, tmp_path)
    api.create_all(example_objects())
    with Terminal(api, tmp_path, tmp_path_factory.mktemp("home")) as terminal:
        for command in TO_RUN[page]:
            terminal.run(command)

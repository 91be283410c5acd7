"""The manual's commands, and what each needs to be run."""

import doctest
import re
import shlex
from dataclasses import dataclass

from tests.docs.manual import fences

SHELLS = {"sh", "bash", "shell", "console"}

# By the start of the command, on one page or on any.
NOT_RUN = {
    (None, "docker "): "needs Docker; tests/deployed runs what Compose would start",
    (None, "./scripts/run"): "installs into the checkout; the `serve` that it ends in is run",
    (None, "./scripts/test"): "is the test suite",
    (None, "scripts/install-"): "installs; .ci/run runs it",
    (None, "scripts/conformance"): "is a long comparison; tests/conformance runs its parts",
    (None, "python -m tests.conformance."): "needs a running autoscaler",
    (None, "pg_dump "): "is run under load by tests/faults/test_outages.py",
    (None, "pg_restore "): "is run by the same test",
    (None, "python -m benchmarks."): "is a long benchmark",
    ("docs/getting-started.md", "pip install ."): "installs; tests/test_packaging.py has the wheel",
}

# Anything else is refused, so that a new kind of command gets a thought before a test runs it.
PROGRAMS = {"kscheduler", "kubectl", "helm", "curl", "pip", "api", "api()"}
PROGRAMS |= {"cd", "export", "mkdir", "chmod", "cp"}


@dataclass(frozen=True)
class Command:
    page: str
    text: str
    """Without its comment."""
    output: str | None
    """What the manual shows of it, where a line of `...` stands for any."""

    def __str__(self):
        return f"{self.page}: {self.text}"

    @property
    def words(self):
        """Without the variables that are set in front of it."""
        words = shlex.split(self.text.partition("<<")[0].replace("\\\n", ""))
        while len(words) > 1 and re.match(r"\w+=", words[0]):
            del words[0]
        return words

    @property
    def excuse(self):
        matching = (key for key in NOT_RUN if self.text.startswith(key[1]))
        return next((key for key in matching if key[0] in (None, self.page)), None)

    @property
    def needs_only_files(self):
        offline = re.match(r"kscheduler (explain|simulate|rebalance|snapshot)\b", self.text)
        return bool(offline) and "-f" in self.words and not re.search(r"[|<>$;&]", self.text)

    def check(self, status, stdout, stderr):
        """Exit code 1 is an answer of `explain` and `simulate`, but also that of a crash."""
        answers = re.match(r"(kubectl )?kscheduler (explain|simulate) ", self.text)
        said = f"{self}\nexited with {status}:\n{stdout}{stderr}"
        assert status == 0 or (status == 1 and answers), said
        assert "Traceback" not in stderr, said
        assert stdout or not answers, said
        if self.output is not None:
            wanted = self.output.replace("...\n", "...")
            assert doctest.OutputChecker().check_output(wanted, stdout, doctest.ELLIPSIS), said


def commands_of(page):
    for language, block in fences(page):
        if language == "console":
            before, *examples = re.split(r"^\$ ", block, flags=re.MULTILINE)
            assert not before, f"{page}: a console block must begin with `$ `"
            for example in examples:
                text, output = _first_command(example)
                yield Command(page, text, output)
        elif language in SHELLS:
            while block.strip():
                text, block = _first_command(block)
                if text:
                    yield Command(page, text, None)


def _first_command(block):
    """It goes on over further lines after a backslash or a pipe, and for a here-document."""
    text, _, rest = block.partition("\n")
    while text.endswith(("\\", "|")):
        more, _, rest = rest.partition("\n")
        text += "\n" + more
    if here := re.search(r"<<\s*'?(\w+)'?", text):
        body, end, rest = rest.partition(f"\n{here[1]}\n")
        return f"{text}\n{body}{end}", rest
    return re.sub(r"(^|\s+)# .*", "", text).strip(), rest

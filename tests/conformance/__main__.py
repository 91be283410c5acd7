"""Record fresh seeds against the real kube-scheduler, and compare our answers with them."""

import argparse
import contextlib
import itertools
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tests.conformance.changes import command as changes
from tests.conformance.cluster_autoscaler import command as autoscaler
from tests.conformance.compare import compare
from tests.conformance.generator import THEMES, generate
from tests.conformance.karpenter import command as karpenter
from tests.conformance.options import positive
from tests.conformance.recorder import record
from tests.conformance.recording import (
    COMMITTED,
    COMMITTED_SEEDS,
    FORMS,
    VERSION_THEMES,
    BadRecordingError,
    Recording,
    load,
    path_of,
)
from tests.conformance.target import DEFAULT_TARGET, Target, add_target_options, target_of
from tests.support.cluster.control_plane import ControlPlane, MissingBinaryError

PROBES, COMMITTED_PROBES = 80, 50
DIFFERENCES_SHOWN = 3


class Studio(contextlib.ExitStack):
    """Records case after case on one control plane, which starts only when first needed."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self._api: ControlPlane | None = None

    def record(self, theme: str, seed: int, probes: int, path: Path) -> None:
        self._api = self._api or self.enter_context(self.target.control_plane())
        with self._api.scratch():
            record(self._api, generate(theme, seed, probes, self.target)).save(path)


def _arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/conformance", description=__doc__)
    parser.epilog = "See also: scripts/conformance {changes,karpenter,cluster-autoscaler} --help"
    add = parser.add_argument
    add_target_options(parser)
    add("--themes", nargs="+", choices=THEMES, metavar="THEME",
        help=f"default: all of {', '.join(THEMES)}")  # fmt: skip
    add("--first-seed", type=int, help="default: a random one, which is printed")
    add("--decisions", type=positive, default=1500, help="stop after this many (default: 1500)")
    add("--keep", type=Path, metavar="FOLDER", help="keep recordings here, and reuse those it has")
    add("--record-only", action="store_true", help="do not compare")
    add("--rerecord-committed", action="store_true", help="rewrite the test suite's recordings")
    return parser.parse_args(argv)


def _fresh(studio: Studio, options: argparse.Namespace) -> Iterator[tuple[str, Recording]]:
    """Take the themes in turn, a seed at a time, until there are enough decisions."""
    folder = options.keep or Path(studio.enter_context(tempfile.TemporaryDirectory()))
    first = random.randrange(10**3, 10**9) if options.first_seed is None else options.first_seed
    print(f"Kubernetes {studio.target}, first seed {first}", flush=True)
    decisions = 0
    for seed in itertools.count(first):
        for theme in options.themes or THEMES:
            path = path_of(folder, theme, seed, studio.target)
            if not path.exists():
                studio.record(theme, seed, PROBES, path)
            recording = load(path)
            yield f"{theme}-{seed}", recording
            decisions += len(recording.expected)
            if decisions >= options.decisions:
                return


def _committed(studio: Studio, themes: list[str] | None) -> Iterator[tuple[str, Recording]]:
    whole = studio.target == DEFAULT_TARGET
    usual, seeds = (THEMES, COMMITTED_SEEDS) if whole else (VERSION_THEMES, COMMITTED_SEEDS[:1])
    for theme, seed in itertools.product(themes or usual, seeds):
        path = path_of(COMMITTED, theme, seed, studio.target)
        studio.record(theme, seed, COMMITTED_PROBES, path)
        yield f"{theme}-{seed}", load(path)


def _count_differences(name: str, recording: Recording) -> int:
    differing: dict[str, str] = {}
    for form in FORMS:
        for pod, why in compare(recording, form).items():
            differing.setdefault(pod, f"{name} {pod} ({form}): {why}")
    for line in list(differing.values())[:DIFFERENCES_SHOWN]:
        print(line)
    return len(differing)


def main(argv: list[str] | None = None) -> int:
    options = _arguments(argv)
    total: Counter[str] = Counter()
    with Studio(target_of(options)) as studio:
        rerecord = options.rerecord_committed
        for name, case in (
            _committed(studio, options.themes) if rerecord else _fresh(studio, options)
        ):
            wrong = 0 if options.record_only else _count_differences(name, case)
            total.update(decisions=len(case.expected), wrong=wrong)
            total.update(unsteady=len(case.unsteady), refused=len(case.refused))
            verdict = f", {wrong} differ" if wrong else ""
            print(f"{name}: {len(case.expected)} decisions{verdict}", flush=True)
    done = "recorded" if options.record_only else f"compared in both forms, {total['wrong']} differ"
    print(f"{total['decisions']} decisions {done}")
    print(f"{total['unsteady']} probes left out as non-deterministic")
    print(f"{total['refused']} generated pods refused by the API server")
    return 1 if total["wrong"] else 0


if __name__ == "__main__":
    try:
        others = {"changes": changes, "karpenter": karpenter, "cluster-autoscaler": autoscaler}
        other = others.get("".join(sys.argv[1:2]))
        sys.exit(other.main(sys.argv[2:]) if other else main())
    except (MissingBinaryError, BadRecordingError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)

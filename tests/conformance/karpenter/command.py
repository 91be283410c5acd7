"""Record what the real Karpenter launches in fresh situations, and compare our answers."""

import argparse
import random
from collections import Counter
from pathlib import Path

from tests.conformance.karpenter.compare import load, ours, save, theirs, verdict
from tests.conformance.karpenter.generator import generate
from tests.conformance.karpenter.recorder import define_karpenter, record
from tests.conformance.options import positive
from tests.support.cluster.control_plane import control_plane


def main(argv):
    parser = argparse.ArgumentParser(prog="scripts/conformance karpenter", description=__doc__)
    add = parser.add_argument
    add("--binary", type=Path, required=True, help="Karpenter, with its KWOK provider")
    add("--crds", type=Path, nargs="+", required=True, metavar="FOLDER", help="its own and KWOK's")
    add("--first-seed", type=int, default=random.randrange(10**3, 10**9))
    add("--cases", type=positive, default=30)
    add("--keep", type=Path, metavar="FILE", help="keep the recordings here, and reuse them")
    options = parser.parse_args(argv)
    cases = load(options.keep) if options.keep and options.keep.exists() else {}
    verdicts = Counter()
    with control_plane() as api:
        define_karpenter(api, options.crds)
        for seed in range(options.first_seed, options.first_seed + options.cases):
            if str(seed) not in cases:
                cases[str(seed)] = record(api, options.binary, generate(seed))
                if options.keep:
                    save(options.keep, cases)
            case = cases[str(seed)]
            verdicts[found := verdict(case)] += 1
            print(f"{seed} {found}: Karpenter {theirs(case)}, ours {ours(case)}", flush=True)
    print(", ".join(f"{number} {name}" for name, number in verdicts.most_common()))
    return 1 if verdicts["differs"] else 0

"""What the comparisons with Karpenter and with cluster-autoscaler share: seeds, and the tally."""

import argparse
import random
from collections import Counter
from pathlib import Path

from tests.conformance.karpenter.compare import load, save
from tests.conformance.options import positive


def parser_for(name, description):
    parser = argparse.ArgumentParser(prog=f"scripts/conformance {name}", description=description)
    add = parser.add_argument
    add("--binary", type=Path, required=True, help="the autoscaler, with its KWOK provider")
    add("--first-seed", type=int, default=random.randrange(10**3, 10**9))
    add("--cases", type=positive, default=30)
    add("--keep", type=Path, metavar="FILE", help="keep the recordings here, and reuse them")
    return parser


def compare_cases(options, record, compare):
    """`record` takes a seed, and `compare` is a module. Returns the exit code."""
    cases = load(options.keep) if options.keep and options.keep.exists() else {}
    verdicts = Counter()
    for seed in range(options.first_seed, options.first_seed + options.cases):
        if str(seed) not in cases:
            cases[str(seed)] = record(seed)
            if options.keep:
                save(options.keep, cases)
        case = cases[str(seed)]
        verdicts[found := compare.verdict(case)] += 1
        print(f"{seed} {found}: real {compare.theirs(case)}, ours {compare.ours(case)}", flush=True)
    print(", ".join(f"{number} {name}" for name, number in verdicts.most_common()))
    return 1 if verdicts["differs"] else 0

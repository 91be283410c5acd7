"""Record what the real Karpenter launches in fresh situations, and compare our answers."""

from pathlib import Path

from tests.conformance.autoscaler_cases import compare_cases, parser_for
from tests.conformance.karpenter import compare
from tests.conformance.karpenter.generator import generate
from tests.conformance.karpenter.recorder import define_karpenter, record
from tests.support.cluster.control_plane import control_plane


def main(argv):
    parser = parser_for("karpenter", __doc__)
    add = parser.add_argument
    add("--crds", type=Path, nargs="+", required=True, metavar="FOLDER", help="its own and KWOK's")
    options = parser.parse_args(argv)
    with control_plane() as api:
        define_karpenter(api, options.crds)
        return compare_cases(options, lambda n: record(api, options.binary, generate(n)), compare)

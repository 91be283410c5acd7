"""Record which groups the real cluster-autoscaler grows, and compare our answers."""

from tests.conformance.autoscaler_cases import compare_cases, parser_for
from tests.conformance.cluster_autoscaler import compare
from tests.conformance.cluster_autoscaler.generator import generate
from tests.conformance.cluster_autoscaler.recorder import record
from tests.support.cluster.control_plane import control_plane


def main(argv):
    options = parser_for("cluster-autoscaler", __doc__).parse_args(argv)
    with control_plane() as api:
        return compare_cases(options, lambda n: record(api, options.binary, *generate(n)), compare)

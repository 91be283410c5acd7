"""`kscheduler simulate autoscale`."""

from scheduler_core.cli import options
from scheduler_core.cli.inputs import read_engine, read_view, report_gaps
from scheduler_core.cli.options import CommonOptions
from scheduler_core.cli.progress import PODS_TRIED, progress
from scheduler_core.cli.terminal import print_and_exit


@options.with_groups
def autoscale(common: CommonOptions, instance_types: options.InstanceTypesFile = None) -> None:
    """Say which nodes the autoscaler will launch for the Pending pods, and why it refuses others.

    Exits with 1 if a pod gets no node, and with 3 if that turns on something that is not known.
    """
    from scheduler_core.analysis.autoscale import forecast
    from scheduler_core.analysis.context import AnalysisContext
    from scheduler_core.cli.autoscale_text import print_forecast

    engine, seed = read_engine(common.config), common.seed
    view = read_view(common.files, common.target, common.choice, engine, seed, (), instance_types)
    report_gaps(view.warnings(view.state.waiting))
    with progress("Simulating") as report:
        tried = report.counting(PODS_TRIED)
        result = forecast(AnalysisContext(view.state, view.engine, view.now, seed, progress=tried))
    print_and_exit(result, view.version, common.output, print_forecast, doubtful=result.doubtful)

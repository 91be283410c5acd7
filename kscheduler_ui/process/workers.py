"""Which worker processes `kscheduler serve` and the worker role keep as their children."""

from kscheduler_ui.process.supervisor import ChildCommand
from kscheduler_ui.runs.lanes import Lane
from kscheduler_ui.runs.models import Run


def worker_of(lane: Lane, name: str, *options: str) -> ChildCommand:
    return "worker", *options, f"--lane={lane}", "--embedded", name


class ServeWorkers:
    """One for each lane. A second one joins the long lane once two runs have needed it at once."""

    def __init__(self) -> None:
        self._wanted = {worker_of(Lane.SHORT, "short"), worker_of(Lane.LONG, "1")}

    def wanted(self) -> set[ChildCommand]:
        second = worker_of(Lane.LONG, "2")
        long = Run.objects.filter(short=False, state__in=(Run.State.QUEUED, Run.State.RUNNING))
        # It then stays, as it could take up a run just when it is told to stop.
        if second not in self._wanted and long.count() > 1:
            self._wanted.add(second)
        return self._wanted

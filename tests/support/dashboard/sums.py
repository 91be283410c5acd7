"""A kind of run that only adds numbers, to test what all runs have in common."""

from datetime import timedelta

from django.utils import timezone

from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import RunOutput, RunType


class Sum(RunType):
    template = "runs/run.html"

    def title(self, request):
        return "a sum"

    def is_short(self, request):
        return request.get("short", False)

    def split(self, ctx):
        return [{"number": number} for number in ctx.request.get("numbers", [])]

    def work(self, ctx):
        self.meanwhile(ctx)
        return RunOutput("Added.", True, ctx.request["number"])

    def meanwhile(self, ctx):
        pass

    def so_far(self, parts):
        return f"At least {sum(parts)}."

    def merge(self, ctx, parts):
        return RunOutput("Added up.", True, parts)

    def context(self, request, run, data):
        return {}

    def table(self, data):
        return [[data]]


def start(**request):
    return lifecycle.start(Scope.parse("prod"), "sum", request or {"number": 1}, "ada")


def time_passes(minutes):
    then = timezone.now() - timedelta(minutes=minutes)
    Run.objects.update(touched=then, created=then)


def heartbeat(ctx):
    """What the worker's thread does twice a second. That one cannot see a test's transaction."""
    ctx.progress.__self__._report()

from datetime import UTC
from typing import Any

import msgspec
from django.http import HttpRequest
from msgspec.structs import replace

from kscheduler_ui.clusters.engines import simulating_engine
from kscheduler_ui.replay.charts import charts, time_ticks
from kscheduler_ui.replay.ranges import config_at, find_range, range_query
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.storable import storable_change
from kscheduler_ui.runs.types import RunContext, RunOutput, RunRequest, RunType, Table
from scheduler_core import InputError
from scheduler_core.analysis.replay import Recording, Replay, replay
from scheduler_core.analysis.replay.metrics import TimeSeries
from scheduler_core.analysis.replay.wording import name_of, rows
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.control_plane import version_of
from scheduler_core.model.decoding import convert
from scheduler_core.model.meta import Time
from scheduler_core.model.text import span_text
from scheduler_core.simulate.scenario import SchedulerChange, Upgrade

_PODS_SHOWN = 15


class ReplayRequest(ConfigStruct, frozen=True):
    start: Time
    end: Time
    scheduler: SchedulerChange = SchedulerChange()
    upgrade: Upgrade | None = None

    @property
    def name(self) -> str:
        """Of the other side. Empty if it is no different."""
        return name_of(self.scheduler, upgrade=self.upgrade)

    def document(self) -> RunRequest:
        document: RunRequest = msgspec.json.decode(msgspec.json.encode(self))
        return document


class ReplayRun(RunType):
    template = "replay/result.html"

    def storable(self, request: RunRequest) -> RunRequest:
        asked = convert(request, ReplayRequest)
        return replace(asked, scheduler=storable_change(asked.scheduler)).document()

    def title(self, request: RunRequest) -> str:
        asked = convert(request, ReplayRequest)
        if asked.end <= asked.start:
            raise InputError("must be after `start`", field="end")
        if not (name := asked.name):
            problem = "needs a preset, weights or a config, unless `upgrade` is given"
            raise InputError(problem, field="scheduler")
        return f"replay {span_text((asked.end - asked.start).total_seconds())} with {name}"

    def work(self, ctx: RunContext) -> RunOutput:
        asked, cluster = convert(ctx.request, ReplayRequest), ctx.run.cluster
        config, base = config_at(cluster, ctx.run.revision)
        other = simulating_engine(asked.scheduler.applied_to(config), base)
        found = find_range(cluster, asked.start, asked.end)
        snapshot, journal = found.read()
        ctx.record_version(version_of(snapshot.objects))
        result = replay(
            Recording(snapshot.objects, journal, found.start, found.end),
            simulating_engine(config, base),
            other,
            asked.name,
            upgrade=asked.upgrade,
            progress=ctx.progress,
            so_far=ctx.so_far,
        )
        if (asked.end - asked.start - (found.end - found.start)).total_seconds() > 2:
            result.notes.append("Only a part of the range that was asked for is stored.")
        return RunOutput(result.verdict, result.ok, result)

    def context(self, request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
        result = msgspec.convert(data, Replay)
        start, end = result.times[0].astimezone(UTC), result.times[-1].astimezone(UTC)
        names = {"current": result.current_name, "other": result.other_name}
        waiting = {"other": result.pending_only_other, "current": result.pending_only_current}
        return {
            "result": result,
            "start": start,
            "end": end,
            "range_query": range_query(start, end),
            "legend": {key: key for key in result.courses} | result.headings,
            "totals": rows([course.totals for course in result.courses.values()]),
            "differences": result.differences[:_PODS_SHOWN] if result.other_kubernetes else [],
            "charts": list(charts(result)),
            "time_ticks": time_ticks(start, end),
            "waiting": [
                (names[key], pods[:_PODS_SHOWN], len(pods) > _PODS_SHOWN)
                for key, pods in waiting.items()
                if pods
            ],
        }

    def table(self, data: Any) -> Table:
        result = msgspec.convert(data, Replay)
        yield ["time", "run", *(field.encode_name for field in msgspec.structs.fields(TimeSeries))]
        for name, course in result.courses.items():
            for time, *values in zip(
                result.times, *msgspec.structs.astuple(course.series), strict=True
            ):
                yield [time.isoformat(), name, *values]

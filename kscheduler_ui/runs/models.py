from datetime import timedelta
from typing import NamedTuple

from django.db import models
from django.utils import timezone

from kscheduler_ui.clusters.models import Cluster, Configuration, Versioned
from scheduler_core.versions.kubernetes import KubernetesVersion

RESULT_VERSION = 1
_YOUNG = timedelta(seconds=2)


class Look(NamedTuple):
    """How a page shows a run's state or answer."""

    tone: str
    icon: str
    word: str = ""


class Run(Versioned):
    """A background job. Its state is in this row, and a Celery message only wakes a worker."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        SPLIT = "split"
        """It waits for its parts."""
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    revision = models.BigIntegerField()
    moment = models.DateTimeField(null=True)
    """When the cluster was at that revision."""
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="parts")
    kind = models.CharField(max_length=30)
    title = models.TextField()
    subject = models.TextField(blank=True)
    """The pod that it is about, if there is one."""
    request = models.JSONField()
    user = models.CharField(max_length=150, blank=True)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    short = models.BooleanField(default=False, db_default=False)
    """Whether it goes by the short lane."""
    created = models.DateTimeField(auto_now_add=True)
    touched = models.DateTimeField()
    """When it was last sent to the broker or, while it runs, heard from."""
    finished = models.DateTimeField(null=True)
    tries = models.PositiveSmallIntegerField(default=0)
    """Also a fencing token: a worker whose attempt was given up on can write nothing."""
    done = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(default=0)
    so_far = models.TextField(blank=True, default="", db_default="")
    """The best answer yet. The verdict takes its place, and a run that ends early keeps it."""
    verdict = models.TextField(blank=True)
    """Or, if it failed, why."""
    ok = models.BooleanField(null=True)
    judged = models.BooleanField(default=True, db_default=True)
    """False if it is not `ok` only because something could not be judged."""

    class Meta:
        indexes = [models.Index(fields=["state"]), models.Index(fields=["cluster", "subject"])]

    def __str__(self) -> str:
        return self.title

    @property
    def open(self) -> bool:
        return self.state in OPEN

    @property
    def mirrored(self) -> KubernetesVersion | None:
        """None until a worker has opened the cluster."""
        return self.kubernetes if self.version_json or self.state == Run.State.DONE else None

    @property
    def look(self) -> Look:
        if self.state != Run.State.DONE:
            return _LOOKS.get(self.state, Look("neutral", "clock"))
        if not self.judged:
            return Look("unjudged", "question", "Not judged")
        # The other kinds answer questions, where bad news is not a failed check.
        if self.kind != "scenario":
            return Look("good", "check") if self.ok else Look("warn", "alert")
        return Look("good", "check", "Passes") if self.ok else Look("bad", "alert", "Fails")

    @property
    def percent(self) -> int:
        return 100 * self.done // self.total if self.total else 0

    @property
    def poll_milliseconds(self) -> int:
        """How soon a page asks again. Most runs end in their first seconds."""
        return 100 if timezone.now() - self.created < _YOUNG else 500

    @property
    def scope(self) -> str:
        return f"{self.cluster.slug}@{self.revision}"


OPEN = (Run.State.QUEUED, Run.State.RUNNING, Run.State.SPLIT)
_LOOKS: dict[str, Look] = {
    Run.State.FAILED: Look("bad", "alert"),
    Run.State.CANCELLED: Look("neutral", "stop"),
}


class RunResult(models.Model):
    """In a table of its own, since the run's row is rewritten at each heartbeat."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="result")
    version = models.PositiveSmallIntegerField(default=RESULT_VERSION)
    data = models.BinaryField()
    """JSON, compressed with zstd."""

    def __str__(self) -> str:
        return f"result of run {self.pk}"


class RunHistory(models.Model):
    """The config, nodes and journal that are needed to open a run's traces."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="history")
    configuration = models.ForeignKey(Configuration, models.RESTRICT)
    nodes = models.JSONField()
    journal = models.BinaryField()

    def __str__(self) -> str:
        return f"history of run {self.pk}"


class RunTrace(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, db_index=False)
    attempt = models.PositiveIntegerField()
    context = models.JSONField()
    trace = models.BinaryField()
    absent_nodes = models.BinaryField(default=b"")
    """One bit for each node of the run's history, set if it did not exist at the attempt."""
    replaced_uid = models.TextField(null=True, db_default=None)  # noqa: DJ001, a UID may be empty
    """That of the cluster's pod which the simulated one replaces, if it does."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "attempt"], name="one_run_trace")]

    def __str__(self) -> str:
        return f"attempt {self.attempt}"

from django.db import models

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.runs.models import Run

APPLICATION_VERSION = 1


class Schedule(models.Model):
    """The settings for making a cluster's plans at intervals. Admins write them."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="schedule")
    request = models.JSONField()
    minutes = models.PositiveIntegerField()
    automatic = models.BooleanField(default=False)
    """Whether its plans are applied with nobody's approval."""
    due = models.DateTimeField()
    awaited = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    """Its latest plan, until that has been acted on."""

    def __str__(self) -> str:
        return f"every {self.minutes} minutes"


class Application(models.Model):
    """An approved plan and the record of applying it. It outlives the plan's run."""

    class State(models.TextChoices):
        APPROVED = "approved"
        RUNNING = "running"
        DONE = "done"
        STOPPED = "stopped"

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    run = models.OneToOneField(Run, models.SET_NULL, null=True, related_name="application")
    version = models.PositiveSmallIntegerField(default=APPLICATION_VERSION)
    """Of the JSON here and in its steps."""
    title = models.TextField()
    policy = models.JSONField()
    pause_seconds = models.FloatField()
    user = models.CharField(max_length=150)
    state = models.CharField(max_length=10, choices=State, default=State.APPROVED)
    created = models.DateTimeField(auto_now_add=True)
    finished = models.DateTimeField(null=True)
    stop = models.TextField(blank=True)
    """Why it is to stop, once somebody has said so."""
    verdict = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cluster"],
                condition=models.Q(state__in=["approved", "running"]),
                name="one_open_application",
            )
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def open(self) -> bool:
        return self.state in OPEN


OPEN = (Application.State.APPROVED, Application.State.RUNNING)


class PlannedEviction(models.Model):
    application = models.ForeignKey(Application, models.CASCADE, "steps", db_index=False)
    pod = models.TextField()
    entry = models.JSONField()
    claimed = models.DateTimeField(null=True)
    """Written before the eviction is asked for, and only once."""
    progress = models.JSONField(null=True)

    class Meta:
        db_table = "rebalance_step"
        constraints = [models.UniqueConstraint(fields=["application", "pod"], name="one_step")]

    def __str__(self) -> str:
        return self.pod

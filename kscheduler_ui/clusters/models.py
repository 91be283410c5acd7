"""Clusters, how they are followed, and their stored history."""

from datetime import timedelta
from functools import lru_cache

import msgspec
from django.db import models

from scheduler_core.model.control_plane import ControlPlane
from scheduler_core.versions.kubernetes import BEFORE_VERSIONS, KubernetesVersion

ENGINE_TIMEOUT = timedelta(seconds=15)
"""An engine that has not reported for this long is taken for dead."""


class Versioned(models.Model):
    """A row that keeps the Kubernetes version which it was judged under."""

    version_json = models.TextField(null=True)  # noqa: DJ001, a default has SQLite copy the table

    class Meta:
        abstract = True

    @property
    def kubernetes(self) -> KubernetesVersion:
        return stored_version(self.version_json)


def version_json(version: KubernetesVersion) -> str:
    return msgspec.json.encode(version).decode()


@lru_cache(maxsize=64)
def stored_version(text: str | None) -> KubernetesVersion:
    return msgspec.json.decode(text, type=KubernetesVersion) if text else BEFORE_VERSIONS


class ClusterQuerySet(models.QuerySet["Cluster"]):
    def with_data(self) -> "ClusterQuerySet":
        """Those that can be shown, the most recently added to first."""
        checkpoints = Checkpoint.objects.filter(cluster=models.OuterRef("pk"))
        followed = models.Q(following__isnull=False)
        return self.filter(models.Exists(checkpoints) | followed).order_by("-opened")

    def with_status(self) -> "ClusterQuerySet":
        """Also fetches the rows that `connection_status` reads."""
        return self.select_related("following", "engine")


class Cluster(models.Model):
    """The row outlives its snapshots, so that an old link never leads to newer data."""

    class Source(models.TextChoices):
        DUMPS = "dumps"
        LIVE = "live"
        DEMO = "demo"

    slug = models.SlugField(max_length=80, unique=True)
    name = models.CharField(max_length=100)
    source = models.CharField(max_length=10, choices=Source)
    revision = models.BigIntegerField(default=0)
    """The highest that was ever stored."""
    samples = models.BigIntegerField(default=0)
    """How many of its revisions only brought measured use, and so are not counted as changes."""
    kubernetes_version = models.TextField(blank=True, default="", db_default="")
    """An admin's choice. Empty means that of the cluster itself."""
    feature_gates = models.TextField(blank=True, default="", db_default="")
    instance_types_changed = models.DateTimeField(null=True)
    """When its InstanceTypesFile was last set or removed. Caches go by it."""
    last_decision = models.BigIntegerField(default=0)
    bytes_written = models.BigIntegerField(default=0)
    """All the history ever stored. It only grows, so a difference is the size of a span."""
    opened = models.DateTimeField()
    """When it was last imported or connected to."""

    objects = ClusterQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    @property
    def choice(self) -> ControlPlane:
        return ControlPlane(
            kubernetes_version=self.kubernetes_version, feature_gates=self.feature_gates
        )


class VersionChange(Versioned):
    """A followed cluster's version from one revision on. It is known without loading a state."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    revision = models.BigIntegerField()
    time = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "revision"], name="one_version")]

    def __str__(self) -> str:
        return f"{self.kubernetes} from revision {self.revision}"


class InstanceTypesFile(models.Model):
    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True)
    name = models.CharField(max_length=200)
    data = models.BinaryField()
    """An InstanceTypes object as JSON, compressed with zstd."""

    def __str__(self) -> str:
        return self.name


class Configuration(models.Model):
    """A KubeSchedulerConfiguration that states or decisions of the cluster were judged by."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    digest = models.CharField(max_length=16)
    path = models.TextField(blank=True)
    """The file named on the command line. Only such a config may call extenders or load code."""
    document = models.TextField()

    def __str__(self) -> str:
        return self.digest


class Checkpoint(Versioned):
    """The whole cluster at one revision. With a name it is a snapshot, and is kept for good."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    configuration = models.ForeignKey(Configuration, models.RESTRICT)
    own_configuration = models.ForeignKey(
        Configuration, models.RESTRICT, null=True, related_name="+"
    )
    """That of live mode."""
    revision = models.BigIntegerField()
    bytes_before = models.BigIntegerField(default=0)
    epoch = models.BigIntegerField()
    """The revision since which the journal has no gap."""
    name = models.CharField(max_length=200, blank=True)
    time = models.DateTimeField(null=True)
    """When the cluster was like this, if that is known."""
    version = models.TextField(blank=True)
    """The cluster's own, as it gave it."""
    created = models.DateTimeField(auto_now_add=True)
    nodes = models.PositiveIntegerField()
    pods = models.PositiveIntegerField()
    pending = models.PositiveIntegerField()
    size_bytes = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)
    data = models.BinaryField()
    """It must stay the table's last column: SQLite reads through it to reach any that follows."""

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "revision"], name="one_checkpoint")
        ]

    def __str__(self) -> str:
        return self.name or f"revision {self.revision}"

    @property
    def scope(self) -> str:
        return f"{self.cluster.slug}@{self.revision}"


class JournalChunk(models.Model):
    """The changes that lead from revision `after` to revision `until`."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    after = models.BigIntegerField()
    until = models.BigIntegerField()
    samples_before = models.BigIntegerField(default=0)
    """The cluster's `samples` at revision `after`."""
    first_time = models.DateTimeField()
    last_time = models.DateTimeField()
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "until"], name="one_chunk")]
        indexes = [models.Index(fields=["cluster", "last_time"])]

    def __str__(self) -> str:
        return f"revisions {self.after + 1} to {self.until}"


class SpanEnd(models.Model):
    """The last time that an engine saw the cluster. Quiet time leaves nothing in the journal."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    revision = models.BigIntegerField()
    time = models.DateTimeField()

    def __str__(self) -> str:
        return f"revision {self.revision} at {self.time}"


class UsageRollup(models.Model):
    """The samples of one day of a followed cluster, or those of one dump."""

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    day = models.IntegerField(null=True)
    """Counted from 1970, in UTC."""
    dump = models.OneToOneField(Checkpoint, models.CASCADE, null=True)
    last_seconds = models.BigIntegerField()
    """The Unix time of its newest sample."""
    size_bytes = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)
    data = models.BinaryField()
    """Its format has a version of its own."""

    class Meta:
        db_table = "usage_usagerollup"
        constraints = [models.UniqueConstraint(fields=["cluster", "day"], name="one_rollup")]

    def __str__(self) -> str:
        return f"day {self.day}" if self.dump_id is None else f"dump {self.dump_id}"


class Following(models.Model):
    """The settings of a running cluster that is followed. Admins write them for the engine."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="following")
    kubeconfig = models.TextField(blank=True)
    context = models.TextField(blank=True)
    impersonation = models.JSONField(default=dict)
    """From `--as`. A start without it must not gain the kubeconfig's own RBAC permissions."""
    server = models.TextField(blank=True)
    """A context's name can come to mean another cluster, which must not inherit live mode."""
    enabled = models.BooleanField(default=True)
    live = models.BooleanField(default=False)
    mirrored = models.ForeignKey(Configuration, models.RESTRICT, related_name="+")
    """That of the cluster's own scheduler."""
    own = models.ForeignKey(Configuration, models.RESTRICT, related_name="+")
    lease_namespace = models.CharField(max_length=63, default="kube-system")

    class Meta:
        db_table = "live_following"

    def __str__(self) -> str:
        return self.context or self.server


class EngineState(models.Model):
    """The engine that records a cluster, and its last status. An observer may not write a Lease."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="engine")
    holder = models.CharField(max_length=100, blank=True)
    seen = models.DateTimeField(null=True)
    status = models.JSONField(default=dict)
    metrics = models.TextField(blank=True)

    class Meta:
        db_table = "live_enginestate"

    def __str__(self) -> str:
        return self.holder

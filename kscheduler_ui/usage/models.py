from django.db import models

from kscheduler_ui.clusters.models import Checkpoint, Cluster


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
        constraints = [models.UniqueConstraint(fields=["cluster", "day"], name="one_rollup")]

    def __str__(self) -> str:
        return f"day {self.day}" if self.dump_id is None else f"dump {self.dump_id}"

from django.db import models

from kscheduler_ui.clusters.models import Cluster


class AuditEntry(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, null=True)
    """None for what concerns an account."""
    time = models.DateTimeField(auto_now_add=True)
    user = models.CharField(max_length=150)
    """A name, so that the entry outlives the account."""
    action = models.TextField()

    class Meta:
        db_table = "live_auditentry"

    def __str__(self) -> str:
        return f"{self.user} {self.action}"

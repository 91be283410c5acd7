"""Writing the audit log. Entries are never deleted."""

from django.http import HttpRequest

from kscheduler_ui.audit.models import AuditEntry
from kscheduler_ui.clusters.models import Cluster

# No account can have a name with a space.
COMMAND_LINE = "the command line"


def user_of(request: HttpRequest) -> str:
    return request.user.get_username() or "a visitor to the demo"


def audit_as(user: str, action: str, cluster: Cluster | None = None) -> None:
    AuditEntry.objects.create(cluster=cluster, user=user[:150], action=action)


def audit(request: HttpRequest, cluster: Cluster | None, action: str) -> None:
    audit_as(user_of(request), action, cluster)

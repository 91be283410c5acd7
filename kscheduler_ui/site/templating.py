"""Template tags and filters, and the context processor for the navigation."""

from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django import template
from django.conf import settings
from django.http import HttpRequest
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from kscheduler_ui.accounts.identities import is_external
from kscheduler_ui.clusters.engines import config_name
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.clusters.versions import version_at
from kscheduler_ui.common import formatting
from kscheduler_ui.common.formatting import age, utc
from kscheduler_ui.common.roles import Role, role_of
from kscheduler_ui.common.service_monitor import service_monitor
from scheduler_core.model import quantity, text
from scheduler_core.simulate.launches import alike_pools

register = template.Library()

_NEARLY_FULL_PERCENT = 90

for function in (
    *(formatting.age, formatting.amount, formatting.clock, formatting.duration),
    *(formatting.fingerprint, formatting.utc, config_name, text.counted, quantity.resource_title),
    *(text.money, alike_pools, formatting.lead_and_rest),
):
    register.filter(function.__name__, function)


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    markup = '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>'
    return format_html(markup, static("icons.svg"), name)


@register.simple_tag(takes_context=True)
def nav_link(
    context: template.RequestContext, title: str, picture: str, routes: str, *args: str
) -> SafeString:
    """Links to the first of `routes`, and is current on any of them, or in that `section`."""
    names, match = routes.split(), context.request.resolver_match
    here = context.get("section") or (match and match.url_name)
    current = mark_safe(' aria-current="page"') if here in names else ""
    address = reverse(names[0], args=args)
    return format_html('<a href="{}"{}>{}{}</a>', address, current, icon(picture), title)


@register.simple_tag
def bar(percent: float) -> SafeString:
    """Drawn with attributes, since the Content-Security-Policy allows no inline style."""
    return format_html(
        '<svg class="bar{}" aria-hidden="true"><rect width="{}%" height="100%"/></svg>',
        " full" if percent >= _NEARLY_FULL_PERCENT else "",
        round(min(percent, 100)),
    )


@register.simple_tag
def ago(time: datetime) -> SafeString:
    recent = timedelta(minutes=-1) < timezone.now() - time < timedelta(days=30)
    shown = f"{age(time)} ago" if recent else utc(time)
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', time.isoformat(), utc(time), shown
    )


def navigation(request: HttpRequest) -> dict[str, Any]:
    role = role_of(getattr(request, "user", None))
    clusters = list(Cluster.objects.with_data().with_status()) if role else []
    scope = request.resolver_match.kwargs.get("scope", "") if request.resolver_match else ""
    slug, fixed, number = scope.partition("@")
    cluster = next((c for c in clusters if c.slug == slug), clusters[0] if clusters else None)
    revision = int(number) if fixed and cluster and cluster.slug == slug else None
    return {
        "nav": {
            "role": role,
            "may_operate": role >= Role.OPERATOR,
            "may_administer": role >= Role.ADMIN,
            "clusters": sorted(clusters, key=lambda cluster: cluster.name),
            "cluster": cluster,
            "scope": cluster and (scope if cluster.slug == slug else cluster.slug),
            "fixed": bool(fixed),
            "connection": cluster and connection_status(cluster),
            "external": bool(role) and is_external(request.user),
            "troubles": service_monitor.troubles if role else (),
            "demo": settings.DEMO,
        },
        # A page that has opened the cluster gives its own, and spares the query.
        "kubernetes": cache(lambda: cluster and version_at(cluster, revision)),
    }

"""Template tags and filters, available in every template."""

import hashlib
from datetime import UTC, datetime, timedelta
from functools import cache

from django import template
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from kscheduler_ui.clusters.engines import config_name
from scheduler_core.model import quantity, text

register = template.Library()

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))
_NEARLY_FULL_PERCENT = 90

register.filter("config_name", config_name)
register.filter("counted", text.counted)
register.filter("resource_title", quantity.resource_title)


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


@register.filter
def amount(number: int, resource: str) -> str:
    return quantity.format_amount(resource, number, digits=1)


@register.filter
def age(since: datetime | None, now: datetime | None = None) -> str:
    """As kubectl shows it: `45s`, `12m`, `3d`."""
    if since is None:
        return "–"
    seconds = max(0, int(((now or timezone.now()) - since).total_seconds()))
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{seconds // length:,}{unit}"
    return f"{seconds}s"


@register.simple_tag
def ago(time: datetime) -> SafeString:
    recent = timedelta(minutes=-1) < timezone.now() - time < timedelta(days=30)
    shown = f"{age(time)} ago" if recent else utc(time)
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', time.isoformat(), utc(time), shown
    )


@register.filter
def utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


@register.filter
def clock(time: datetime) -> str:
    """The time of day, or for an earlier day its date."""
    time = time.astimezone(UTC)
    return f"{time:%H:%M:%S}" if time.date() == timezone.now().date() else f"{time:%b} {time.day}"


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{1000 * seconds:.2f} ms"


@register.filter
def fingerprint(value: object) -> str:
    """Short, and safe in an id. With one, a row keeps its focus when a live page changes."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]

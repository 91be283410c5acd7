"""Storing a cluster, and reading its pages as text."""

import html
import json
import re

from django.core.files.uploadedfile import SimpleUploadedFile

from kscheduler_ui.snapshots.store import import_snapshot
from scheduler_core.framework.config import SchedulerConfig
from tests.support.build import config, snapshot_of
from tests.support.manifests import listing


def stored(*manifests, name="prod"):
    return import_snapshot(snapshot_of(*manifests), "dump.json", name, SchedulerConfig())


def dump_file(*manifests, name="prod.json"):
    return SimpleUploadedFile(name, json.dumps(listing(*manifests)).encode())


def config_file(**fields):
    return SimpleUploadedFile("scheduler.json", json.dumps(config(**fields)).encode())


def text(response, status=200):
    assert response.status_code == status
    markup = re.sub(r"</?(a|span|strong|b|code|time)\b[^>]*>", "", response.content.decode())
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def row_names(response):
    """The heading of each row of the page's tables."""
    cells = re.findall(r'<th scope="row"><a [^>]*>(.*?)</a>', response.content.decode())
    return [re.sub(r"<[^>]+>", "", cell) for cell in cells]

"""Starting Django, however the process was launched."""

import os
import sys

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from kscheduler_ui.environment import make_private_folder


def prepare() -> None:
    """Choose the settings and create the data folder. Raises ImproperlyConfigured."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kscheduler_ui.settings")
    make_private_folder(settings.DATA_DIR)
    if not settings.DEPLOYED:
        make_private_folder(settings.DATA_DIR / "broker")


def manage(argv: list[str]) -> None:
    try:
        prepare()
    except ImproperlyConfigured as error:
        sys.exit(f"Error: {error}")
    execute_from_command_line(argv)

"""The Celery application. Results live in the database, so it needs a broker alone."""

import os

from celery import Celery

from kscheduler_ui.common.startup import prepare

prepare()
# Django's system checks would import every view, which no worker needs.
os.environ["CELERY_SKIP_CHECKS"] = "1"
app = Celery("kscheduler")
app.config_from_object("django.conf:settings", namespace="CELERY")

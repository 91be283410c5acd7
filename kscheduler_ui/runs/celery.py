"""The Celery application. Results live in the database, so it needs a broker alone."""

from celery import Celery

from kscheduler_ui.common.startup import prepare

prepare()
app = Celery("kscheduler")
app.config_from_object("django.conf:settings", namespace="CELERY")

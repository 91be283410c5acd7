"""Runs without a broker: the test plays the worker."""

from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.worker import perform


def work():
    """Performs whatever is queued, parts and their merge included."""
    while queued := Run.objects.filter(state=Run.State.QUEUED).first():
        perform(queued.pk)


def finished(client, response):
    """The page of the run that `response` started."""
    assert response.status_code == 302, response.context and response.context.get("form").errors
    work()
    return client.get(response["Location"])

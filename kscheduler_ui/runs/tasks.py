from kscheduler_ui.celery import app
from kscheduler_ui.runs import lifecycle, performing


@app.task(name="kscheduler.perform_run")
def perform_run(pk: int) -> None:
    performing.perform(pk)


@app.task(name="kscheduler.rescue_runs")
def rescue_runs() -> None:
    lifecycle.rescue()

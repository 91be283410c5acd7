from kscheduler_ui.celery import app
from kscheduler_ui.rebalance import scheduling


@app.task(name="kscheduler.plan_on_schedule")
def plan_on_schedule() -> None:
    scheduling.tick()

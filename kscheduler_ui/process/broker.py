"""The broker of `kscheduler serve`: an SQLite file that Celery uses through SQLAlchemy."""

import logging
import sqlite3
from contextlib import closing

from django.conf import settings
from sqlalchemy.exc import SQLAlchemyError

from kscheduler_ui.runs.celery import app
from kscheduler_ui.runs.lanes import Lane

logger = logging.getLogger(__name__)

# Celery only marks a message that it has delivered, and beat sends one every few seconds.
_FORGET_DELIVERED = """
    CREATE TRIGGER IF NOT EXISTS forget_delivered AFTER UPDATE ON kombu_message
    BEGIN DELETE FROM kombu_message WHERE NOT visible; END
"""


def prepare_broker() -> None:
    """Call it before the workers start, as they would race to make the tables."""
    try:
        with app.connection_for_write() as broker:
            for lane in Lane:
                app.amqp.queues[lane.queue](broker).declare()
        with closing(sqlite3.connect(settings.BROKER_FILE)) as database:
            database.execute(_FORGET_DELIVERED)
    except (SQLAlchemyError, sqlite3.Error) as error:
        # On a full disk, pages can still be read.
        logger.warning("%s cannot be used, so no run can start: %s", settings.BROKER_FILE, error)

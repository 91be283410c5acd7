"""Work that runs on a Celery worker, and keeps its result under a permanent link."""

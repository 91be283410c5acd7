"""Runs: background jobs on a Celery worker, whose results are kept under a permanent link."""

"""The kscheduler dashboard: a Django project over `scheduler_core`."""

"""The engine process, which follows one cluster: it records, schedules and applies plans."""

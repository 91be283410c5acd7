"""The deployed shape: PostgreSQL, Redis, and one process for each role."""

"""What a deployment needs of PostgreSQL and Redis, and the record of the installation."""

"""Gangs and tenants."""

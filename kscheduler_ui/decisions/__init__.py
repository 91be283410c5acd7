"""Stored decisions, and the page that explains a decision."""

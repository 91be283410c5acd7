"""Proven fixes for a Pending pod."""

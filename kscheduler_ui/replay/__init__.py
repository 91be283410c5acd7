"""Replaying history under another config."""

"""Measured use over time, and the what-ifs that rest on it."""

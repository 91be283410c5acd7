"""Analysis of measured usage: profiles, right-sizing and colocation."""

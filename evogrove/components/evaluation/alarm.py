"""The size of drift that needs attention. Reading it loads no library."""

ALARM = 0.1
MIN_ROWS = 50
"""Fewer rows say nothing about drift."""

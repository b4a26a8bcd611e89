"""Turns cells into numbers, dates, durations, categories and words."""

"""Checks that warn about rows: duplicates of training rows, and unseen categories."""

"""Decides a model's gates, registers it and moves its alias."""

"""Draws trees as SVG."""

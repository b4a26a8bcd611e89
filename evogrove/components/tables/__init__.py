"""Infers and stores how the columns of a table are encoded as an array, and splits its rows."""

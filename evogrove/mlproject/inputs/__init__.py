"""Turns a job's flags into the rows, the task and the paths that it works on."""

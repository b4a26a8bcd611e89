"""The steps that jobs are made of: load rows, search, deliver, promote, resume."""

"""Runs and resumes an ensemble search as a job."""

"""The metrics, files and pages that each job logs."""

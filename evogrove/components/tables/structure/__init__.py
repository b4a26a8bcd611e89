"""Which rows belong together: those of one time, those of one group, and copies."""

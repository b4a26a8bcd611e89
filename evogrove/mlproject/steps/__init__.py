"""The steps of the jobs. Each takes values and returns one, and none sees the flags."""

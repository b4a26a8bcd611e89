"""Lets several watchers share a registry, and skip the versions for which nothing has changed."""

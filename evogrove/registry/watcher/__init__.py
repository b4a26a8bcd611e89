"""What lets several watchers share a registry and skip unchanged versions."""

"""What every benchmark shares: data sets, a resumable runner and statistics."""

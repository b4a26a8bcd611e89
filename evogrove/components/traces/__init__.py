"""What a fitted model records of its training rows: to draw rows like them, or to check rows."""

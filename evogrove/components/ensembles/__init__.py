"""Vote trees, their members, and the searches over them."""

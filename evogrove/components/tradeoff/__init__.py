"""White, grey and black boxes, and the search that compares them."""

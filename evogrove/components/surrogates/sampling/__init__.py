"""Makes the rows that a tree learns from, and has the black box label them."""

"""Makes the rows that a tree learns from, and asks the black box about them."""

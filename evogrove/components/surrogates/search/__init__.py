"""NSGA-II over surrogate trees, with the default's breeder and the thesis's."""

"""One module for each family of classifiers, with all that is particular to it."""

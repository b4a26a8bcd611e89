"""One module for each family of classifiers and regressors, with all that is particular to it."""

"""The experiments of the thesis's chapters 3, 4 and 5, with its preset and our default."""

TEN_FOLDS = {"folds": 10}

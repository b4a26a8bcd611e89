"""The code that only predicts. A fitted model is compiled to it, and a logged model carries it."""

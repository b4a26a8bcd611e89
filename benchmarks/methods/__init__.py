"""The measured methods. Each takes a `Split` and returns a record of figures."""

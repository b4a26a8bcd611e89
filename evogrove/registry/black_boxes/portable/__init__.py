"""The code that loads and calls a model, in this process or copied into the model's environment.

That environment has no evogrove, and may have an older Python and older libraries. So these
modules import each other relatively, import nothing else of ours, and keep to Python 3.8.
"""

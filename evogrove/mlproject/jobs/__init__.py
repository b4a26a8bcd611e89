"""One module for each entry point. A job turns its flags into calls of the steps."""

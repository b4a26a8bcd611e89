"""Our models in other languages. To add a format, write a function and list it in `formats`."""

"""Search spaces: which members may be tried. The built-in ones are the YAML files here."""

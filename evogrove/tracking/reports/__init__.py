"""The HTML reports, with their charts and templates."""

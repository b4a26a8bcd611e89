"""Sphinx's settings. The site's root is the repository's, so links work here as on GitHub."""

import evogrove

project, release = "evogrove", evogrove.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "C*.md", "docs/**", "benchmarks/results/*.md"]
exclude_patterns = [".*", "build", "evogrove", "mlartifacts", "mlruns", "tests"]
myst_heading_anchors = 4
smartquotes = False  # they would turn the two hyphens of a flag into a dash

autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,BaseException"}
napoleon_use_ivar = True
default_role = "code"

html_theme = "furo"
html_title = f"evogrove {release}"
html_show_copyright = html_copy_source = False
html_theme_options = {"top_of_page_buttons": []}

SIDEBAR = {
    "Guides": "guides/first-model guides/monthly guides/explaining guides/registry guides/serving "
    "guides/ci guides/warehouse guides/stored-data",
    "Reference": "jobs flags reports input-files time decisions regression text search-spaces "
    "evaluation explanations reasons counterfactuals tradeoff models exports python api",
    "Methods": "methods benchmarks",
    "Development": "../CHANGELOG ../CONTRIBUTING architecture formats",
}


def add_sidebar(app, page, source):
    """Keep Sphinx's own syntax out of the pages, which are also read as plain Markdown."""
    if page == root_doc:
        for caption, names in SIDEBAR.items():
            pages = "\n".join(f"docs/{name}" for name in names.split())
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{pages}\n```\n"
    elif page.startswith("benchmarks/"):
        source[0] = f"---\norphan: true\nnosearch: true\n---\n{source[0]}"


def skip_method(app, kind, name, member, skip, options):
    """Leave out the jobs' hooks, and scikit-learn's methods, which link into its own manual."""
    hooks = "assess_front check_settings goal holding losses scores_of using_schema"
    is_borrowed = name in ("score", "get_params") or name.endswith(("_request", "_routing"))
    return True if is_borrowed or name in hooks.split() else None


def setup(app):
    app.connect("autodoc-skip-member", skip_method)
    app.connect("source-read", add_sidebar)

"""Build with ``sphinx-build doc build/doc``."""

import re
from textwrap import indent

import bnpreg

project = "bnpreg"
release = bnpreg.__version__
extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,dict"}
autodoc_typehints = "none"
napoleon_use_ivar = True

plot_formats = [("png", 100)]
plot_include_source = True
plot_html_show_formats = False
plot_html_show_source_link = False
plot_rcparams = {"figure.constrained_layout.use": True}
plot_apply_rcparams = True

html_show_copyright = False
html_theme_options = {"page_width": "1100px"}


def plots_as_rst(app, name, source):
    """The plot directive writes reStructuredText back into the page, which MyST cannot take."""

    def rewrite(block):
        gap = "" if block[1].startswith(":") else "\n"  # options follow the directive at once
        return f"```{{eval-rst}}\n.. plot::\n{gap}{indent(block[1], '   ')}```"

    source[0] = re.sub(r"^```\{plot\}\n(.*?)^```", rewrite, source[0], flags=re.M | re.S)


def skip_routing(app, what, name, member, skip, options):
    """scikit-learn's metadata methods link to pages of its own."""
    return name == "get_metadata_routing" or name.endswith("_request") or None


def setup(app):
    app.connect("source-read", plots_as_rst)
    app.connect("autodoc-skip-member", skip_routing)


# Docstrings inherited from scikit-learn refer to labels in its own manual.
suppress_warnings = ["ref.ref"]

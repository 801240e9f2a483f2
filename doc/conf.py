"""Build with ``sphinx-build doc build/doc``."""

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

"""Sphinx settings. The build uses no network and runs no notebook."""

import re
import shutil
from importlib import metadata
from pathlib import Path

DOCS = Path(__file__).parent

project = "scmanifold"
author = "The scmanifold developers"
copyright = author
release = metadata.version(project)

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
exclude_patterns = ["_build", "_templates", "benchmarks/*.md"]  # benchmarks.md includes the last
templates_path = ["_templates"]
default_role = "literal"

autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = ["Returns"]  # prose and lists of fields, where numpydoc expects a type

myst_enable_extensions = ["colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "off"
nb_merge_streams = True

html_theme = "furo"
html_title = project
html_static_path = ["_static"]
html_css_files = ["site.css"]


def copy_tutorials(app):
    """Sphinx reads only from its own folder."""
    target = DOCS / "generated" / "tutorials"
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    for notebook in (DOCS.parent / "tutorials").glob("*.ipynb"):
        shutil.copy2(notebook, target)


def link_to_benchmark_sections(app, name, source):
    """In the repository a link goes to a part of the benchmarks; on the site, to its section of the one page."""

    def section(link):
        title = re.search(r"^#+ (.+)", (DOCS / link[1]).read_text(encoding="utf-8"), re.MULTILINE)[1]
        return "](benchmarks.md" + (link[2] or "#" + re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")) + ")"

    source[0] = re.sub(r"\]\((benchmarks/\w+\.md)(#[\w-]+)?\)", section, source[0])


def setup(app):
    app.connect("builder-inited", copy_tutorials, priority=100)
    app.connect("source-read", link_to_benchmark_sections)

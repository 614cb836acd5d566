"""Evidence and figures as HTML that needs nothing from outside itself."""

import base64
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from dynaq.report.canvas import png
from dynaq.report.evidence import Evidence


def html(evidence: Evidence, figures: Mapping[str, Figure], title: str | None = None) -> str:
    """A whole page if it has a title; otherwise a fragment for a notebook."""
    templates = Environment(loader=PackageLoader("dynaq.report"), autoescape=True, trim_blocks=True)
    images = {
        caption: base64.b64encode(png(figure)).decode() for caption, figure in figures.items()
    }
    template = templates.get_template("evidence.html" if title is None else "page.html")
    return template.render(evidence=evidence, images=images, title=title)

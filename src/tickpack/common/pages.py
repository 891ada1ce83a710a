"""One offline HTML page from a template, with users' text escaped and charts inline."""

import io
import os
from typing import TYPE_CHECKING, Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tickpack.common.caches import cache_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PALETTE = ("#3b6fb6", "#e08a2c", "#3f9b6d", "#c9504a", "#8768b8", "#8a6a52", "#cf6fae", "#6c7785", "#a5a52c", "#35a7bd")
WIDE, NARROW = 7.6, 3.7  # inches: one chart, or each of two, in a window of 800 pixels


def render_page(package: str, template: str, **context: Any) -> str:
    """Render `templates/TEMPLATE` of `package`.

    It extends "page.html", filling the blocks `title`, `body` and, for its own styles, `head`. The shared classes are
    `verdict`, `cards` (of `<div><b>figure</b>label</div>`), `charts` (of several), `note`, `good`, `bad` and, on a
    table cell, `number`.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("tickpack.common")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = lambda number: f"{number:,.0f}"
    environment.filters["percent"] = lambda fraction: f"{fraction:.1%}"
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(context)


def new_figure(width: float = WIDE, height: float = 3.5) -> "Figure":
    """A figure of this size in inches, which needs no display and no pyplot."""
    if not os.access(os.path.expanduser("~"), os.W_OK) and (folder := cache_folder("matplotlib")):  # noqa: PTH111
        os.environ.setdefault("MPLCONFIGDIR", str(folder))  # or it would warn, and list the fonts anew, at each run
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def inline_svg(figure: "Figure") -> Markup:
    """The figure as an `<svg>` element in the pages' style. Labels stay text: a dollar sign starts no formula."""
    from matplotlib import rc_context
    from matplotlib.text import Text
    from matplotlib.ticker import LogFormatter, NullFormatter

    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatter):  # it writes its powers as formulas
                axis.set_major_formatter("{x:,.10g}")
            if isinstance(axis.get_minor_formatter(), LogFormatter):
                axis.set_minor_formatter(NullFormatter())
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    stream = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tickpack", "text.parse_math": False}):
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(stream, format="svg", transparent=True, metadata=no_metadata)
    document = stream.getvalue()
    return Markup(document[document.index("<svg") :])

"""What all figures share: their style, and their way into a page as SVG images."""

import base64
import functools
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 9.0
INK, BLUE, RED, GREY = "#1c2530", "#0072b2", "#c2410c", "#9aa4af"
COLOURS = [BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555"]
_DASHES = ["-", "--", ":", "-."]
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "jitwin",
    "text.parse_math": False,  # Users' labels may hold dollar signs.
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def image(draw: Callable[..., Figure]) -> Callable[..., str]:
    @functools.wraps(draw)
    def address(*arguments: Any) -> str:
        svg = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text.
            draw(*arguments).savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return address


def short(label: str, width: int = 28) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in label)
    return printable if len(printable) <= width else printable[: width - 1] + "…"


def draw_curve(axes: Axes, x: Any, y: Any, policy: int) -> list[Any]:
    dash, colour = divmod(policy, len(COLOURS))
    marker = "o" if len(y) < 3 else ""
    return axes.plot(x, y, color=COLOURS[colour], ls=_DASHES[dash % 4], marker=marker)

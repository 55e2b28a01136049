"""The causal graph, and each policy's goal along a grid of variants."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jitwin.evaluation.sweeps import shown
from jitwin.report.drawing import BLUE, GREY, INK, RED, WIDTH, draw_curve, image, short
from jitwin.study.summary import Summary

_FILLS = {"context": "#e8f1f8", "action": "#fde9c9", "outcome": "#dff1e9"}
_PACES = {"decision": "", "day": "\n(daily)", "week": "\n(weekly)", "never": "\n(trait)"}


@image
def graph(summary: Summary) -> Figure:
    """Nodes stand on a ring, in the order in which they are drawn, so no arrow hides behind one."""
    drawn = summary["twin"]["graph"]
    nodes = sorted(drawn["nodes"], key=lambda node: list(_FILLS).index(node["role"]))
    angles = np.pi - 2 * np.pi * np.arange(len(nodes)) / len(nodes)
    figure = Figure((WIDTH, min(3.2 + 0.3 * len(nodes), 9)))
    axes, arrows = figure.subplots(), _arrows(drawn)
    boxes = {}
    for node, angle in zip(nodes, angles, strict=True):
        name = node["name"]
        label = short(name, 22) + " ↺" * ((name, name, True) in arrows) + _PACES[node["every"]]
        frame = {"boxstyle": "round,pad=0.5", "facecolor": _FILLS[node["role"]]}
        frame |= {
            "edgecolor": INK if node["measured"] else RED,
            "linestyle": "-" if node["measured"] else "--",
        }
        boxes[name] = axes.text(
            np.cos(angle), np.sin(angle), label, ha="center", va="center", bbox=frame, zorder=3
        )
    for (parent, child, is_lagged), is_fitted in arrows.items():
        if parent != child and {parent, child} <= boxes.keys():
            style: dict[str, Any] = {
                "arrowstyle": "-|>",
                "linestyle": "--" if is_lagged else "-",
                "mutation_scale": 14,
            }
            style |= {
                "color": (GREY if is_lagged else BLUE) if is_fitted else RED,
                "shrinkA": 2,
                "shrinkB": 2,
            }
            style |= {"connectionstyle": f"arc3,rad={0.16 if is_lagged else -0.05}"}
            style |= {
                "patchA": boxes[parent].get_bbox_patch(),
                "patchB": boxes[child].get_bbox_patch(),
            }
            axes.annotate(
                "",
                boxes[child].get_position(),
                boxes[parent].get_position(),
                arrowprops=style,
                zorder=4,
            )
    axes.set(xlim=(-1.3, 1.3), ylim=(-1.25, 1.25))
    axes.axis("off")
    keys = [
        Line2D([], [], color=BLUE),
        Line2D([], [], color=GREY, ls="--"),
        Line2D([], [], color=RED),
    ]
    figure.legend(
        keys, ["At once", "With a lag", "Not informed by data"], loc="outside lower center", ncols=3
    )
    return figure


def _arrows(drawn: dict[str, Any]) -> dict[tuple[str, str, bool], bool]:
    """Whether any of the terms behind each arrow is informed by the data."""
    arrows: dict[tuple[str, str, bool], bool] = {}
    for edge in drawn["edges"]:
        for kind, parent in edge["factors"]:
            key = parent, edge["child"], kind not in ("", "today", "this week")
            arrows[key] = arrows.get(key, False) or edge["status"] == "fitted"
    return arrows


@image
def sweeps(summary: Summary) -> Figure:
    lines = summary["sweeps"][:12]
    columns = min(len(lines), 3)
    rows = -(-len(lines) // columns)
    figure = Figure((WIDTH, 0.8 + 2.5 * rows))
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes, line in zip(panels, lines, strict=False):
        places = (
            line["values"] if line["is_numeric"] else [short(shown(v), 12) for v in line["values"]]
        )
        means = np.array(list(line["means"].values()))
        curves = [
            draw_curve(axes, places, own, i)[0] for i, own in enumerate(means - means.mean(axis=0))
        ]
        for change in line["changes"] if line["is_numeric"] else ():
            axes.axvline(change["at"], color=GREY, linewidth=0.8)
        axes.set(
            xlabel=short(line["key"], 120 // columns),
            title=short(line["where"] or line["grid"], 40),
        )
    for axes in panels[len(lines) :]:
        axes.remove()
    figure.supylabel("Goal less the policies' mean", fontsize=10)
    figure.legend(
        curves, [short(name, 18) for name in line["means"]], loc="outside upper center", ncols=5
    )
    return figure

"""The power curves."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jitwin.evaluation.power import NULL
from jitwin.report.drawing import GREY, INK, WIDTH, draw_curve, image, short
from jitwin.report.power import titles
from jitwin.study.summary import Summary


@image
def curves(summary: Summary) -> Figure:
    part, named = summary["power"], titles(summary)
    rows = [(index, row) for index, row in enumerate(part["policies"]) if row["randomized_share"]]
    figure = Figure(figsize=(WIDTH, 3.3 + 0.06 * len(rows)))
    for axes, (effect, title) in zip(figure.subplots(1, len(named)), named.items(), strict=True):
        lines, sizes = [], part["participants"]
        for index, row in rows:
            rates, reach = (np.array(row["curves"][effect][key]) for key in ("rejects", "mcse"))
            [line] = draw_curve(axes, sizes, rates, index)
            axes.errorbar(sizes, rates, 2 * reach, fmt="o", ms=3, lw=0.8, color=line.get_color())
            lines.append(line)
        axes.axhline(part["level" if effect == NULL else "target"], color=INK, ls="--", lw=0.8)
        axes.axvline(part["planned"], color=GREY, lw=0.8)
        top = max(3 * part["level"], axes.get_ylim()[1]) if effect == NULL else 1.02
        axes.set(title=title, xlabel="Participants", ylim=(0, top))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.axes[0].set_ylabel("Tests that reject")
    labels = [short(row["policy"]) for _, row in rows]
    figure.legend(lines, labels, loc="outside lower center", ncols=min(len(rows), 4))
    return figure

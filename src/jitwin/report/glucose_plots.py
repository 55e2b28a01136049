"""The figures on glucose: of a study, of a group's fit, and of one person's advice."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jitwin.models.glucose.curve import TIMES
from jitwin.report.drawing import BLUE, COLOURS, GREY, INK, RED, WIDTH, draw_curve, image, short
from jitwin.report.glucose import NAMES, advice_text
from jitwin.report.simulator import batch_ends
from jitwin.study.summary import Summary

_TERMS = {
    "dose": "A meal of 50 g, beyond its bell",
    "baseline": "Baseline 1 mmol/L higher",
    "slope": "Rising 1 mmol/L an hour faster",
    "morning": "50 g in the morning",
}


@image
def summed_goal(summary: Summary) -> Figure:
    ends, rows = batch_ends(summary), summary["learning"]
    sums = {row["policy"]: np.array(row["summed_goal"])[ends] for row in rows}
    top, batches = max(sums.values(), key=lambda own: own[-1]), np.arange(len(ends)) + 1
    yardsticks = [row["name"] for row in summary["trial"]["policies"] if not row["deployable"]]
    rivals = [row for row in rows if row["policy"] not in yardsticks]
    groups = {
        "With priors": [row["policy"] for row in rivals if row["has_priors"]],
        "Without priors": [row["policy"] for row in rivals if row["has_priors"] is False],
        "Other policies": [row["policy"] for row in rivals if row["has_priors"] is None],
    }
    groups = {title: names for title, names in groups.items() if names}
    figure = Figure((WIDTH, 6))
    panels = figure.subplots(2, len(groups), sharex=True, sharey="row", squeeze=False)
    for (above, below), (title, names) in zip(panels.T, groups.items(), strict=True):
        for axes, base in ((below, top), (above, 0)):
            lines = [draw_curve(axes, batches, sums[n] - base, i)[0] for i, n in enumerate(names)]
            lines += [axes.plot(batches, sums[n] - base, ":", color=INK)[0] for n in yardsticks]
        above.legend(lines, [short(name, 20) for name in names + yardsticks], fontsize=8)
        above.set_title(title)
        below.set_xlabel("Batch")
        below.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0, 0].set_ylabel("Summed goal, J")
    panels[1, 0].set_ylabel("J less the highest policy's")
    return figure


@image
def errors(summary: Summary) -> Figure:
    ends, rows = batch_ends(summary), [row for row in summary["learning"] if row["errors"]]
    figure = Figure((WIDTH, 4.8 + 0.2 * (len(rows) // 5)))
    for axes, name in zip(figure.subplots(2, 4, sharex=True).flat, rows[0]["errors"], strict=True):
        lines = []
        for has_priors, marker in ((True, "s"), (False, "^")):
            for index, row in enumerate(own for own in rows if own["has_priors"] is has_priors):
                error = 100 * np.array(row["errors"][name], float)[ends]
                [line] = draw_curve(axes, np.arange(len(ends)) + 1, error, index)
                line.set(marker=marker, markersize=3.5, linewidth=1, label=short(row["policy"], 20))
                line.set_linestyle("-" if has_priors else "--")
                lines.append(line)
        axes.set(title=f"{NAMES[name].rpartition('(')[2][:-1]}: {name}", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.supxlabel("Batch (squares: with priors, triangles: without)", fontsize=10)
    figure.supylabel("Error, %", fontsize=10)
    figure.legend(lines, [line.get_label() for line in lines], loc="outside upper center", ncols=5)
    return figure


@image
def terms(summary: Summary) -> Figure:
    figure = Figure((WIDTH, 2.5))
    panels = figure.subplots(1, len(_TERMS), sharey=True)
    for axes, (name, title) in zip(panels, _TERMS.items(), strict=True):
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.plot(TIMES, summary["terms"][name], color=BLUE)
        axes.set_title(title, fontsize=9)
        axes.set_xticks(TIMES[::6])
    panels[0].set_ylabel("Added rise, mmol/L")
    figure.supxlabel("Minutes from the start of the meal", fontsize=10)
    return figure


@image
def curves(summary: Summary) -> Figure:
    usual, *advised = summary["curves"]
    shown = advised or [usual]
    columns = min(len(shown), 3)
    rows = -(-len(shown) // columns)
    figure = Figure((WIDTH, 1 + 2.4 * rows))
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, curve in zip(panels, shown, strict=False):
        band = axes.fill_between(TIMES, curve["glucose_low"], curve["glucose_high"], alpha=0.2)
        band.set(facecolor=BLUE)
        lines = axes.plot(TIMES, curve["glucose"], color=BLUE)
        lines += axes.plot(TIMES, usual["glucose"], "--", color=INK, linewidth=1)
        lines.append(axes.axhline(summary["settings"]["floor"], color=RED, linewidth=0.8))
        axes.set(title=advice_text(summary, curve["action"]), xticks=TIMES[::3])
    for axes in panels[len(shown) :]:
        axes.remove()
    labels = ["90% of meals", "Expected", "Expected with no advice", "Floor"]
    figure.legend([band, *lines], labels, loc="outside upper center", ncols=4)
    figure.supxlabel("Minutes from the start of the meal", fontsize=10)
    figure.supylabel("Glucose, mmol/L", fontsize=10)
    return figure


@image
def menu(summary: Summary) -> Figure:
    grams, minutes = summary["settings"]["grams"], summary["settings"]["minutes"]
    figure = Figure((WIDTH, 1.2 + 0.5 * len(minutes)))
    axes = figure.subplots()
    kinds = {"Allowed": "#cfe6f5", "Too likely a low": "#fbdcc8", "Outside the limits": "#e1e5ea"}
    for index, option in enumerate(summary["options"][1:]):
        x, y = divmod(index, len(minutes))
        kind = 0 if option["allowed"] else 1 if option["within_limits"] else 2
        edge = COLOURS[0] if option["action"] in summary["batch"] else "white"
        colour = list(kinds.values())[kind]
        axes.bar(x, 0.9, 0.94, y - 0.45, color=colour, edgecolor=edge, linewidth=2)
        reward, weight = f"{option['glucose_reward']:.2f}", "bold" if kind == 0 else "normal"
        axes.text(x, y + 0.14, reward, ha="center", va="center", weight=weight)
        axes.text(x, y - 0.22, f"low {option['low_chance']:.1%}", ha="center", va="center", size=7)
    axes.set_xticks(range(len(grams)), [f"{amount:g}" for amount in grams])
    axes.set_yticks(range(len(minutes)), [f"{amount:g}" for amount in minutes])
    axes.set(xlabel="At most, grams", ylabel="Walk, minutes", xlim=(-0.5, len(grams) - 0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    keys = [Line2D([], [], color=colour, linewidth=9) for colour in kinds.values()]
    figure.legend(keys, list(kinds), loc="outside upper center", ncols=3)
    return figure

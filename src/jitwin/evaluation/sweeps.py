"""Grids of variants, and where along them the leader changes."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

_MAX_POINTS = 100


class Point(NamedTuple):
    grid: str
    at: dict[str, Any]


def expanded(tables: Any) -> tuple[Any, dict[str, Point]]:
    """The [variants] tables with one for each point of a `grid`, and where those points lie."""
    if not isinstance(tables, dict):
        return tables, {}
    variants, points = {}, {}
    for name, table in tables.items():
        if not isinstance(table, dict) or "grid" not in table:
            variants[name] = table
            continue
        axes = _axes(table["grid"], name)
        if (
            not axes
            or np.prod([len(values) for values in axes.values()], dtype=float) > _MAX_POINTS
        ):
            raise ValueError(f"{name}.grid needs from 1 to {_MAX_POINTS} points.")
        for values in itertools.product(*axes.values()):
            at = dict(zip(axes, values, strict=True))
            own = {key: value for key, value in table.items() if key != "grid"}
            for key, value in at.items():
                head, _, entry = key.partition(".")
                own[head] = {**own.get(head, {}), entry: value} if entry else value
            label = f"{name}[{', '.join(map(shown, values))}]"
            variants[label], points[label] = own, Point(name, at)
    return variants, points


def shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower()


def _axes(grid: Any, name: str, prefix: str = "") -> dict[str, list[Any]]:
    if not isinstance(grid, dict):
        raise ValueError(
            f"{name}.grid: give each key a list, or {{ from = 0, to = 1, steps = 5 }}."
        )
    axes = {}
    for key, values in grid.items():
        if isinstance(values, list) and values:
            axes[prefix + key] = values
        elif isinstance(values, dict) and values.keys() & {"from", "to"}:
            start, stop, steps = values.get("from"), values.get("to"), values.get("steps", 5)
            are_numbers = all(type(end) in (int, float) for end in (start, stop))
            is_valid = (
                are_numbers and type(steps) is int and values.keys() <= {"from", "to", "steps"}
            )
            if not (is_valid and 2 <= steps <= _MAX_POINTS):
                raise ValueError(
                    f"{name}.grid.{key} needs `from`, `to`, and 2 to {_MAX_POINTS} `steps`."
                )
            axes[prefix + key] = np.linspace(start, stop, steps).round(10).tolist()  # type: ignore[arg-type]
        else:
            axes |= _axes(values, name, f"{prefix}{key}.")
    return axes


def leaders(
    points: Mapping[str, Point], results: Sequence[dict[str, Any]], policies: Sequence[str]
) -> list[dict[str, Any]]:
    """A row for each line through a grid, along its first key. Crossings are interpolated."""
    cells = {(row["variant"], row["policy"]): row for row in results}
    lines: dict[tuple[str, str, str], list[tuple[Any, str]]] = {}
    for label, (grid, at) in points.items():
        if (label, policies[0]) in cells:
            (key, value), *others = at.items()
            where = " and ".join(f"{other} = {shown(own)}" for other, own in others)
            lines.setdefault((grid, key, where), []).append((value, label))

    found = []
    for (grid, key, where), line in lines.items():
        is_numeric = all(type(value) in (int, float) for value, _ in line)
        values, labels = zip(*(sorted(line) if is_numeric else line), strict=True)
        means = np.array(
            [[cells[label, policy]["mean"] for policy in policies] for label in labels]
        )
        best, changes = means.argmax(axis=1), []
        for step in np.flatnonzero(np.diff(best)):
            before, after = (
                means[step : step + 2, best[step]] - means[step : step + 2, best[step + 1]]
            )
            share = before / (before - after)
            at = (
                values[step] + share * (values[step + 1] - values[step])
                if is_numeric
                else values[step + 1]
            )
            changes.append({"at": at, "policy": policies[best[step + 1]]})
        sure = [
            cells[label, policies[i]]["chance_wins"] >= 0.95
            for label, i in zip(labels, best, strict=True)
        ]
        found.append(
            {"grid": grid, "key": key, "where": where, "is_numeric": is_numeric, "values": values}
            | {"means": dict(zip(policies, means.T, strict=True)), "first": policies[best[0]]}
            | {
                "changes": changes,
                "unsure": [v for v, s in zip(values, sure, strict=True) if not s],
            }
        )
    return found

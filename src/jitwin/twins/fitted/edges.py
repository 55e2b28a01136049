"""A fitted twin's graph, read from its regressions, with how well the data inform each edge."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitwin.models.regression import TIMES, Regression
from jitwin.twins.fitted.engagement import DROPOUT
from jitwin.twins.fitted.graph import Factor, Graph, split_kind
from jitwin.twins.fitted.terms import ACTION, DAY, LOAD, LOAD_AFTER, TIME
from jitwin.twins.fitted.twin import FittedTwin

_VAGUE = 0.5
"""A standard error, in residual SDs or log odds, at which the data say next to nothing."""
_ALIASES = {DAY: "day", TIME: "day", **dict.fromkeys([LOAD, LOAD_AFTER], f"recent {ACTION}")}


def sources(term: str, known: tuple[str, ...]) -> list[Factor]:
    """The variables behind a term. The intercept has none."""
    factors = []
    for piece in [term] if term in known else term.split(TIMES):
        piece = re.sub(r"\((.+) == 0\)", r"\1", _ALIASES.get(piece, piece))
        piece = re.sub(rf"\({ACTION} \d+\)", ACTION, piece)
        piece = re.sub(r"^\((slot|day part) \d+\)$", "slot", piece)
        piece = re.sub("^(this slot's|zero run of) ", "recent ", piece)
        if piece in known or not piece.startswith("("):
            factors.append(split_kind(piece, known))
    return factors


def describe_graph(twin: FittedTwin, fitted: FittedTwin, graph: Graph) -> dict[str, Any]:
    """`twin` is `fitted` with whatever the study assumes."""
    roles = {"context": (*twin.context, twin.availability), "outcome": twin.outcomes}
    measured = {variable.name for variable in fitted.variables} - {*fitted.hidden}
    nodes = [
        {"name": v.name, "role": role, "every": v.changes, "measured": v.name in measured}
        for role, variables in roles.items()
        for v in variables
        if v.amount or v.timetable or v.name in graph.parents
    ]
    was_given = fitted.treatment_chance > 0
    nodes.append({"name": ACTION, "role": "action", "every": "decision", "measured": was_given})
    children = {variable.name: list(variable.parts) for variable in twin.variables}
    if DROPOUT in twin.parts:
        nodes.append({"name": "dropout", "role": "outcome", "every": "day", "measured": True})
        children["dropout"] = [DROPOUT]

    edges = [
        edge
        for child, parts in children.items()
        for part in parts
        for edge in _edges(
            child, part, twin.parts[part], fitted.parts.get(part), tuple(twin.codings)
        )
    ]
    found = {(edge["child"], *factor) for edge in edges for factor in edge["factors"]}
    edges += [
        {"child": child, "part": "", "term": TIMES.join(" ".join(f).strip() for f in parent)}
        | {"factors": parent, "estimate": None, "se": None, "status": "no data"}
        for child, parents in graph.parents.items()
        for parent in parents
        if not all((child, *factor) in found or factor.name == "load" for factor in parent)
    ]
    return {"nodes": nodes, "edges": edges, "is_given": bool(graph.parents)}


def _edges(
    child: str, name: str, part: Regression, fitted: Regression | None, known: tuple[str, ...]
) -> Iterator[dict[str, Any]]:
    assert part.uncertainty
    errors = np.sqrt(np.sum(part.uncertainty.root**2, axis=1)) / (part.unit or 1)
    for term, estimate, se in zip(
        part.terms, part.coefficients / (part.unit or 1), errors, strict=False
    ):
        if factors := sources(term, known):
            is_fitted = fitted is not None and term in fitted.terms
            # The slots' terms add up to 0, so each alone has a large error.
            is_vague = se > _VAGUE and ("", "slot") not in factors
            status = "assumed" if not is_fitted else "vague" if is_vague else "fitted"
            row = {
                "child": child,
                "part": name.rpartition("/")[2],
                "term": term,
                "factors": factors,
            }
            numbers = (
                {"estimate": estimate, "se": se} if is_fitted else {"estimate": None, "se": None}
            )
            yield row | numbers | {"status": status}

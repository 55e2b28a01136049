"""Completes a table for its graph: the variables in order, and a column for the latent node."""

import dataclasses

import numpy as np

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError
from jitwin.data.table import TrialTable
from jitwin.models.regression import term
from jitwin.models.state_space import Equation, infer
from jitwin.twins.fitted.designs import Designs
from jitwin.twins.fitted.graph import Graph
from jitwin.twins.fitted.observed import once_a_period, period_starts, unfitted_variable


def foreseen(name: str) -> str:
    """The column of a latent node's forecasts, which reveal nothing of their own rows."""
    return f"({name}, foreseen)"


def unforeseen(name: str) -> str:
    """The column of their SDs."""
    return f"({name}, unforeseen)"


def completed(table: TrialTable, graph: Graph) -> tuple[TrialTable, dict[str, float]]:
    """The table, and for each node the factor by which the latent one widens its uncertainty."""
    table = dataclasses.replace(table, layout=graph.arranged(table.layout))
    for name, _ in table.layout.periods:
        pace = unfitted_variable(table, name, graph.pace(name)).changes
        table = table.with_columns(**{name: once_a_period(table, name, pace)})
    if (latent := graph.latent) is None:
        return table, {}
    rng, who = np.random.default_rng(0), table["participant"]
    starts = period_starts(table, graph.pace(latent))
    number = np.searchsorted(starts, np.arange(len(table)), "right") - 1
    period = number - number[period_starts(table, "never")][who]
    designs = Designs(table.with_columns(**{latent: rng.random(len(starts))[number]}), graph, ())
    terms = designs.terms()

    def equation(name: str, rows: Array) -> Equation:
        names = [own for parent in graph.parents[name] for own in designs.names_of(parent)]
        states = (
            dict.fromkeys([latent, f"last {latent}"], np.full(len(table), at)) for at in (0, 1)
        )
        plain, with_one = (
            np.column_stack(
                [
                    np.full(len(table), 1.0 * (name != latent)),
                    *(term(terms | state, own) for own in names),
                ]
            )[rows]
            for state in states
        )
        return Equation(who[rows], period[rows], plain, with_one - plain)

    children = {}
    for name, parents in graph.parents.items():
        if name != latent and name in designs.observed and any(("", latent) in p for p in parents):
            rows = np.flatnonzero(~np.isnan(designs.observed[name].values))
            response = designs.observed[name].signals[name][rows]
            children[name] = equation(name, rows)._replace(response=response)
    if not children:
        raise JitwinError(f"graph.{latent}: its children never vary, so they say nothing of it.")
    inferred = infer(equation(latent, starts), list(children.values()), rng)
    draw, ahead = inferred.draw[who, period], inferred.foreseen[who, period]
    columns = {latent: draw, foreseen(latent): ahead}
    columns = {name: (values - draw.mean()) / draw.std() for name, values in columns.items()}
    columns[unforeseen(latent)] = inferred.unforeseen[who, period] / draw.std()
    return table.with_columns(**columns), dict(
        zip([latent, *children], inferred.doubt, strict=True)
    )

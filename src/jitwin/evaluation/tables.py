"""Simulated trials in the trial table's long format."""

import numpy as np
import polars as pl

from jitwin.core.arrays import Array
from jitwin.core.contracts import Twin
from jitwin.core.decider import Decider
from jitwin.core.engine import Plan, run_trial, twin_for
from jitwin.core.loop import Trial
from jitwin.data.table import TrialTable


def simulate_columns(
    twin: Twin, decider: Decider, plan: Plan, replicate: int, as_recorded: bool = True
) -> dict[str, Array]:
    """One replicate's rows, by participant and time. An array becomes `name_0`, `name_1`, ...

    `as_recorded` gives the outcomes with the gaps and errors that a trial's table would have.
    """
    return _columns(twin, plan, _simulated(twin, decider, plan, replicate), replicate, as_recorded)


def _simulated(twin: Twin, decider: Decider, plan: Plan, replicate: int) -> Trial:
    return run_trial(twin_for(twin, plan.seed, replicate), decider, plan, replicate, keep_rows=True)


def _columns(
    twin: Twin, plan: Plan, trial: Trial, replicate: int, as_recorded: bool
) -> dict[str, Array]:
    record = trial.record
    assert record is not None
    rows, conditions, who = record.rows, plan.conditions, np.arange(plan.participants)
    decision, shape = rows.decision, rows.arrived.shape
    taken = np.take_along_axis(decision.probabilities, decision.action[..., None], axis=-1)
    outcomes = rows.step.outcomes
    if as_recorded and twin.records_reports:
        outcomes = outcomes | (rows.step.reported or {})
    if as_recorded and conditions.missing is not None:
        outcomes = {n: np.where(record.lost.T, np.nan, own.T).T for n, own in outcomes.items()}
    named = {
        "replicate": np.full(shape, replicate),
        "participant": np.broadcast_to(who, shape),
        **rows.situation.clock._asdict(),
        "available": decision.eligible.astype(np.int8),
        "action": decision.action,
        "probability_of_action": taken[..., 0],
        "probability": decision.probabilities,
        **{name: rows.situation.context[name] for name in twin.layout.context},
        **{name: outcomes[name] for name in twin.layout.outcomes},
        "randomized": decision.randomized.astype(np.int8),
        "delivered": rows.step.delivered,
    }
    if conditions.entry_size:
        named["entered_on"] = np.broadcast_to(conditions.entry_day(who), shape)
    if conditions.longest_wait:
        named["arrived_on"] = named["day"] + record.wait
    present, columns = np.moveaxis(rows.arrived, 2, 0), {}
    for name, values in named.items():
        values = np.moveaxis(values, 2, 0)[present]
        if values.ndim == 1:
            columns[name] = values
        else:
            parts = values.reshape(len(values), -1).T
            columns |= {f"{name}_{index}": part for index, part in enumerate(parts)}
    return columns


def simulate_frame(twin: Twin, decider: Decider, plan: Plan, replicates: range) -> pl.DataFrame:
    return pl.concat(
        pl.DataFrame(simulate_columns(twin, decider, plan, replicate), nan_to_null=True)
        for replicate in replicates
    )


def simulate_table(
    twin: Twin, decider: Decider, plan: Plan, replicate: int, as_recorded: bool = True
) -> TrialTable:
    return table_of(twin, plan, _simulated(twin, decider, plan, replicate), replicate, as_recorded)


def table_of(
    twin: Twin, plan: Plan, trial: Trial, replicate: int, as_recorded: bool = True
) -> TrialTable:
    columns = _columns(twin, plan, trial, replicate, as_recorded)
    columns["probability"] = 1 - columns["probability_0"]
    return TrialTable(twin.layout, columns, f"simulated trial {replicate}")

"""Recomputes every decision from the log."""

import itertools
from dataclasses import dataclass, field

import numpy as np
import sqlalchemy as sa

from jitwin.core.arrays import Array
from jitwin.service import schema
from jitwin.service.history import History, Snapshot, nights_of
from jitwin.service.packing import on_device
from jitwin.service.trial import Trial

_TOLERANCE = 1e-6
"""Another processor or library may change the last digits."""


@dataclass
class Replay:
    decisions: int = 0
    """Those that were recomputed."""
    unverifiable: int = 0
    """Those that rested on the data of someone who has been erased."""
    largest_gap: float = 0.0
    differences: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        erased = f" Another {self.unverifiable:,} rested on erased data, and cannot be." * bool(
            self.unverifiable
        )
        found = f"{len(self.differences):,} differ:" if self.differences else "None differs."
        return "\n".join(
            [
                f"{self.decisions:,} decisions were recomputed.{erased} {found}",
                *self.differences[:20],
            ]
        )


def replayed(trial: Trial) -> Replay:
    algorithm, found, columns = trial.algorithm, Replay(), schema.decisions.c
    with trial.database.reading() as connection:
        history, nights = History(trial, connection), nights_of(connection)
        query = sa.select(*columns["version", "participant", "number", "draw"])
        made = connection.execute(
            query.order_by(columns.version, columns.participant, columns.number)
        ).all()
    by_version = {
        version: list(rows) for version, rows in itertools.groupby(made, lambda row: row[0])
    }
    snapshot = Snapshot(algorithm.start(), {}, {})
    for index, (update, night) in enumerate(nights):
        if update.rebuilt:
            snapshot = history.rebuilt([own for _, own in nights[: index + 1]])
        else:
            snapshot = history.after(snapshot, night, night.marks)
        shared, expected = on_device(snapshot.shared), None
        state: Array = None
        for _, who, number, draw in by_version.pop(update.version, []):
            if update.rests_on_erased:
                found.unverifiable += 1
                continue
            if (who, number) != expected:
                state = history.caught_up(snapshot, who, number)
            logged, expected = history.decisions[who][number], (who, number + 1)
            state, drawn = algorithm.decide(shared, state, who, logged.inputs)
            gap = float(np.abs(drawn.probabilities - logged.drawn[2:]).max())
            found.decisions, found.largest_gap = found.decisions + 1, max(found.largest_gap, gap)
            if not gap <= _TOLERANCE or (drawn.action, drawn.uniform) != (logged.drawn[0], draw):
                found.differences.append(
                    f"Participant {who}, day {logged.inputs[0]:.0f}, slot {logged.inputs[1]:.0f}: "
                    f"action {drawn.action} for the log's {logged.drawn[0]:.0f}, and probabilities "
                    f"up to {gap:.2g} apart."
                )
    found.differences += [
        f"Decisions name version {version}, which the log lacks." for version in by_version
    ]
    return found

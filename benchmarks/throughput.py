"""Decisions a second, against a bare FastAPI endpoint that makes one durable insert.

Both run in a process of their own on SQLite, with the same settings and the same eight clients.
Usage: python benchmarks/throughput.py [DECISIONS_IN_THE_LOG]
"""

import asyncio
import datetime
import json
import multiprocessing
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import sqlalchemy as sa
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

import jitwin
from inference import World
from jitwin.service import access, people, reports, schema, server
from jitwin.service.database import Database, sqlite_url
from jitwin.service.messages import Enrolment, Report
from jitwin.service.trial import Trial
from jitwin.service.updates import update

PEOPLE, SLOTS, CLIENTS = 2000, 10, 8
STUDY = {
    "twin": World(slots=SLOTS, effect=0.2),
    "trial": {"participants": 20, "days": 200},
    "policies": {"p": {"use": "oralytics", "update_every": 1}},
    "service": {"requests_per_minute": 10**7},
}
START = datetime.datetime(2030, 1, 1, 12, tzinfo=datetime.UTC)


class Body(BaseModel):
    at: datetime.datetime
    slot: int
    context: dict[str, float]


def bare(folder, listener, _):
    app, engine = FastAPI(), Database(sqlite_url(folder / "bare.sqlite"))._engine
    table = sa.Table("rows", sa.MetaData(), sa.Column("who", sa.Text), sa.Column("body", sa.Text))
    table.create(engine, checkfirst=True)
    lock, insert = threading.Lock(), table.insert()

    @app.post("/participants/{who}/decisions")
    def store(who: str, body: Body):
        with lock, engine.begin() as connection:
            connection.execute(insert, {"who": who, "body": body.model_dump_json()})
        return {"action": 1}

    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


def ours(folder, listener, updates):
    server.dedicate_process()
    with server.serving(
        Trial(folder, rehearsal=True), listener, None if updates else bool
    ) as thread:
        thread.join()


@contextmanager
def running(target, folder, updates=False):
    with server.listen("127.0.0.1", 0) as listener:
        process = multiprocessing.get_context("spawn").Process(
            target=target, args=(folder, listener, updates)
        )
        process.start()
        yield listener.getsockname()[1]
        process.kill()


def load(port, token, day, slot):
    """Each request's seconds, and the requests a second, for one decision of everyone."""
    at, seconds = (START + datetime.timedelta(days=day)).isoformat(), []
    body = json.dumps({"at": at, "slot": slot, "context": {"x": 0.3}})
    head = f"HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-type: application/json"
    head += f"\r\ncontent-length: {len(body)}"

    async def client(first):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for who in range(first, PEOPLE, CLIENTS):
            start = time.perf_counter()
            writer.write(f"POST /participants/{who}/decisions {head}\r\n\r\n{body}".encode())
            answer = await reader.readuntil(b"}")
            assert answer.startswith(b"HTTP/1.1 200"), answer
            seconds.append(time.perf_counter() - start)
        writer.close()

    async def everyone():
        await asyncio.gather(*map(client, range(CLIENTS)))

    start = time.perf_counter()
    asyncio.run(everyone())
    return seconds, PEOPLE / (time.perf_counter() - start)


def set_clock(trial, day):
    with trial.database.writing() as connection:
        connection.execute(schema.trial.update(), {"clock": START.timestamp() + 86_400 * day})


def compare(trial, token, day, label):
    set_clock(trial, day)
    with running(bare, trial.folder) as plain, running(ours, trial.folder) as port:
        rates = [[load(own, token, day, slot)[1] for own in (plain, port)] for slot in range(SLOTS)]
    theirs, own = np.median(rates[1:], axis=0)
    print(
        f"{label}: {own:,.0f} a second, against {theirs:,.0f}. That is {own / theirs:.2f}.",
        flush=True,
    )


def fill(trial, days):
    """Copies everyone's first day, with an outcome for each decision."""
    reports.report(trial, "0", 0, 0, Report(outcomes={"y": 1.0}), "app")
    decisions, told = schema.decisions, schema.reports
    with trial.database.writing() as connection:
        facts = connection.scalar(sa.select(told.c.facts))
        connection.execute(told.delete())
        for day in range(1, days):
            moved = {name: decisions.c[name] + SLOTS * day for name in ("time", "number")}
            moved["inputs"] = sa.func.json_set(decisions.c.inputs, "$.day", day)
            first = sa.select(*(moved.get(own.name, own) for own in decisions.c)).where(
                decisions.c.time < SLOTS
            )
            connection.execute(decisions.insert().from_select(decisions.c.keys(), first))
        each = sa.select(
            *decisions.c["participant", "number"],
            decisions.c.number.label("of"),
            decisions.c.at,
            sa.literal("app"),
            sa.literal(facts),
        )
        connection.execute(told.insert().from_select(told.c.keys(), each))
        counts = {"decided": SLOTS * days, "reported": SLOTS * days, "last_time": SLOTS * days - 1}
        connection.execute(schema.participants.update(), counts)


def main(folder, size=1_000_000):
    trial = Trial(
        jitwin.export(STUDY, "p", out=folder, progress=False), rehearsal=True, create=True
    )
    token, days = access.first_tokens(trial)["app"], size // (PEOPLE * SLOTS)
    set_clock(trial, 0)
    for who in range(PEOPLE):
        people.enrol(trial, str(who), Enrolment(time_zone="UTC"), "app")
    compare(trial, token, 0, "An empty log")
    fill(trial, days)
    compare(trial, token, days, f"{size:,} decisions in the log")

    set_clock(trial, days + 1)
    with running(ours, folder, updates=True) as port:
        load(port, token, days + 1, 0)
        seconds = []
        for slot in range(1, SLOTS):
            seconds += load(port, token, days + 1, slot)[0]
        print(
            f"During an update, the slowest of {len(seconds):,} took {1000 * max(seconds):.0f} ms."
        )
    for day, label in [(days + 1, "all of it"), (days + 3, "the next days")]:
        set_clock(trial, day)
        start = time.perf_counter()
        update(trial)
        print(f"An update on {label} takes {time.perf_counter() - start:.1f} s.", flush=True)
    start = time.perf_counter()
    rows = len(jitwin.log(folder, rehearsal=True))
    print(f"The table of {rows:,} rows takes {time.perf_counter() - start:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        main(Path(out), *map(int, sys.argv[1:]))

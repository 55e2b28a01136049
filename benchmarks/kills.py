"""Kills the service at random under a load of retried and concurrent requests, then audits the log.

On PostgreSQL two workers share the load, and every tenth kill also crashes the database server.
Usage: python benchmarks/kills.py sqlite|postgresql [KILLS]
"""

import datetime
import functools
import itertools
import logging
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import httpx

import jitwin
from inference import World
from jitwin.service import access, server
from jitwin.service.trial import Trial
from jitwin.service.updates import update
from postgres import Postgres

PEOPLE = 12
START = datetime.datetime(2030, 1, 1, 12, tzinfo=datetime.UTC)
STUDY = {
    "twin": World(effect=0.3),
    "trial": {"participants": PEOPLE, "days": 2000},
    "policies": {"p": {"use": "thompson", "features": ["x", "dosage", "recent_reward"]}},
}


def supervise(folder, url, listener, workers, orders):
    """Forks the workers, which spares each restart the imports. It never starts JAX itself."""

    def started():
        ready, tell = os.pipe()
        if pid := os.fork():
            os.close(tell)
            os.read(ready, 1)
            os.close(ready)
            return pid
        try:
            server.dedicate_process()
            logging.disable()
            trial = Trial(folder, url, rehearsal=True)
            # Updates run inside the worker here, so that kills hit them too.
            with server.serving(trial, listener, functools.partial(update, trial), 0.05) as thread:
                os.write(tell, b"1")
                thread.join()
        finally:
            os._exit(1)

    running = [started() for _ in range(workers)]
    while (order := orders.recv()) is not None:
        os.kill(running[order], signal.SIGKILL)
        os.waitpid(running[order], 0)
        running[order] = started()
        orders.send(True)
    for pid in running:
        os.kill(pid, signal.SIGKILL)


class Load:
    def __init__(self, address, token):
        headers = {"Authorization": f"Bearer {token}"}
        self.client = httpx.Client(base_url=address, headers=headers, timeout=30, trust_env=False)
        self.answers, self.outcomes, self.retries = {}, {}, 0

    def send(self, method, path, body):
        """Until it is acknowledged."""
        for _ in range(2000):
            try:
                response = self.client.request(method, path, json=body)
                if response.status_code != 503:
                    assert response.is_success, response.text
                    return response.content and response.json()
            except httpx.TransportError:
                pass
            self.retries += 1
            time.sleep(0.03)
        raise TimeoutError(path)

    def live(self, day, at, who):
        for slot in range(2):
            rng, path = random.Random(f"{who} {day} {slot}"), f"/participants/{who}/decisions"
            x = rng.gauss()
            answer = self.send("POST", path, {"at": at, "slot": slot, "context": {"x": x}})
            assert self.answers.setdefault((who, day, slot), answer) == answer, "drawn twice"
            y = rng.gauss(x * answer["action"])
            self.send("POST", f"{path}/{day}/{slot}/outcomes", {"outcomes": {"y": y}})
            self.outcomes[who, day, slot] = y

    def run(self, done):
        with ThreadPoolExecutor(8) as pool:
            for day in itertools.takewhile(lambda _: not done.is_set(), range(2000)):
                at = (START + datetime.timedelta(days=day)).isoformat()
                self.send("PUT", "/rehearsal/clock", {"now": at})
                for who in range(PEOPLE * (day == 0)):
                    self.send("PUT", f"/participants/{who}", {"time_zone": "UTC"})
                twice = sorted([*range(PEOPLE)] * 2)
                list(pool.map(functools.partial(self.live, day, at), twice))
                if day % 50 == 3:
                    correction = {"outcomes": {"y": 9.0}, "corrects": True}
                    self.send("POST", f"/participants/0/decisions/{day - 3}/0/outcomes", correction)
                    self.outcomes[0, day - 3, 0] = 9.0


def endure(folder, kills, postgres=None):
    """The numbers of decisions, retries and updates. It fails if anything was lost."""
    url, workers = postgres and postgres.new_database(), 2 if postgres else 1
    where = {"database": url, "rehearsal": True}
    trial = Trial(folder, url, rehearsal=True, create=True)
    token, (orders, theirs) = access.first_tokens(trial)["app"], multiprocessing.Pipe()
    trial.close()
    with server.listen("127.0.0.1", 0) as listener, ThreadPoolExecutor(1) as pool:
        arguments = folder, url, listener, workers, theirs
        supervisor = multiprocessing.get_context("spawn").Process(target=supervise, args=arguments)
        supervisor.start()
        load, done, rng = Load(server.url_of(listener), token), threading.Event(), random.Random(0)
        running = pool.submit(load.run, done)
        try:
            while not load.answers and not running.done():
                time.sleep(0.1)
            for kill in range(kills):
                time.sleep(rng.uniform(0, 1.2))
                if postgres and kill % 10 == 1:
                    postgres.crash()
                    postgres.start()
                orders.send(rng.randrange(workers))
                orders.recv()
            done.set()
            running.result()
        finally:
            done.set()
            orders.send(None)
            supervisor.join()

    rows = jitwin.log(folder, **where).rows_by_key(["participant", "day", "slot"], named=True)
    assert rows.keys() == load.answers.keys()
    for key, [row] in rows.items():
        answer = load.answers[key]
        assert (row["action"], row["probability_1"]) == (
            answer["action"],
            answer["probabilities"][1],
        )
        assert row["y"] == load.outcomes[key]
    replay = jitwin.replay(folder, **where)
    assert (replay.decisions, replay.differences) == (len(rows), [])
    return len(rows), load.retries, max(answer["version"] for answer in load.answers.values())


if __name__ == "__main__":
    kills = int(sys.argv[2]) if sys.argv[2:] else 200
    with (
        tempfile.TemporaryDirectory() as out,
        Postgres() if sys.argv[1] != "sqlite" else nullcontext() as own,
    ):
        counts = endure(
            jitwin.export(STUDY, "p", out=Path(out), workers=1, progress=False), kills, own
        )
    print(
        "{} kills: {:,} decisions, {:,} retries, {:,} updates, and nothing lost.".format(
            kills, *counts
        )
    )

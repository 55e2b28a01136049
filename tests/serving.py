"""A service on a loopback port, in this process, with a clock that the test sets."""

import datetime
import shutil
from contextlib import ExitStack

import httpx
import sqlalchemy as sa

from jitwin.service import access, schema, server
from jitwin.service.trial import Trial
from jitwin.service.updates import update

START = datetime.datetime(2030, 1, 7, 9, tzinfo=datetime.UTC)


def moment(day, hours=0):
    return (START + datetime.timedelta(days=day, hours=hours)).isoformat()


class Service(ExitStack):
    def __init__(self, exported, folder, url=None, rehearsal=False):
        super().__init__()
        self.folder = shutil.copytree(exported, folder)
        self.trial = Trial(self.folder, url, rehearsal, create=True)
        self.tokens = access.first_tokens(self.trial)
        self.callback(self.trial.close)
        listener = self.enter_context(server.listen("127.0.0.1", 0))
        self.enter_context(server.serving(self.trial, listener, lambda: update(self.trial), 1e6))
        self.url = server.url_of(listener)
        self.client = self.enter_context(
            httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        )
        self.set_clock(moment(0))

    def set_clock(self, at, updates=True):
        self.at = at
        self.change(schema.trial, clock=datetime.datetime.fromisoformat(at).timestamp())
        return updates and update(self.trial)

    def change(self, table, **values):
        with self.trial.database.writing() as connection:
            connection.execute(table.update(), values)

    def rows(self, table):
        with self.trial.database.reading() as connection:
            return connection.execute(sa.select(table)).all()

    def call(self, method, path, body=None, by="app", expect=None):
        headers = {"Authorization": f"Bearer {self.tokens.get(by, by)}"}
        response = self.client.request(method, path, json=body, headers=headers)
        assert response.status_code == expect if expect else response.is_success, response.text
        return response.json() if response.content else None

    def enrol(self, who, by="app", expect=None, **details):
        body = {"time_zone": "UTC"} | details
        return self.call("PUT", f"/participants/{who}", body, by, expect)

    def ask(self, who, slot=0, expect=None, **request):
        body = {"at": self.at, "slot": slot} | request
        return self.call("POST", f"/participants/{who}/decisions", body, expect=expect)

    def report(self, who, day, slot=0, expect=None, **report):
        path = f"/participants/{who}/decisions/{day}/{slot}/outcomes"
        return self.call("POST", path, report, expect=expect)

"""Takes requests for decisions in turn. On SQLite, those that wait share one commit."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from jitwin.core.errors import JitwinError
from jitwin.service.database import Database, Unavailable

Job = Callable[[], str]
"""It must raise any refusal before it writes."""
_TOGETHER, _POSTGRESQL_THREADS = 16, 8


class Desk:
    """No answer leaves before the commit. SQLite has one writer, so it gets one thread."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads = ThreadPoolExecutor(1 if database.is_sqlite else _POSTGRESQL_THREADS)
        self._waiting: deque[tuple[Job, asyncio.Future[str | Exception]]] = deque()
        self._worker: asyncio.Task[None] | None = None

    async def answer(self, job: Job) -> str:
        loop = asyncio.get_running_loop()
        if not self._database.is_sqlite:
            return await loop.run_in_executor(self._threads, job)
        self._waiting.append((job, future := loop.create_future()))
        if self._worker is None or self._worker.done():
            self._worker = loop.create_task(self._work())
        if isinstance(result := await asyncio.shield(future), Exception):
            raise result
        return result

    async def _work(self) -> None:
        while count := min(len(self._waiting), _TOGETHER):
            jobs, futures = zip(*(self._waiting.popleft() for _ in range(count)), strict=True)
            results = await asyncio.wrap_future(self._threads.submit(self._together, jobs))
            for future, result in zip(futures, results, strict=True):
                future.set_result(result)

    def _together(self, jobs: tuple[Job, ...]) -> list[str | Exception]:
        try:
            with self._database.writing():
                return [_answer_or_refusal(job) for job in jobs]
        except Exception as error:  # Nothing was stored.
            if len(jobs) == 1 or isinstance(error, Unavailable):
                return [error] * len(jobs)
            return [result for job in jobs for result in self._together((job,))]


def _answer_or_refusal(job: Job) -> str | Exception:
    try:
        return job()
    except Unavailable:
        raise
    except JitwinError as refusal:
        return refusal

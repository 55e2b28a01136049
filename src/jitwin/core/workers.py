"""Runs lists of jobs on single-threaded worker processes.

Jobs always run in a worker, even when there is one core: sums that are split over threads differ in
their last bits, and the same seed must give the same numbers on any number of cores.
"""

import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, TypeVar

import loky
import platformdirs

from jitwin.core.errors import JitwinError

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Called with a step's label, how many of its jobs are done, and how many it has."""

_THREAD_SETTINGS = (
    "PJRT_NPROC",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
)
_PATIENCE = 1.0
"""Seconds for abandoned jobs to end. That is cheaper than new workers, without their programs."""
_CACHE_BYTES = 500_000_000


@dataclass(frozen=True)
class Workers:
    """`count` processes, or one for each core. They stay up between calls, with their programs."""

    count: int | None = None
    progress: Progress = lambda label, done, total: None

    def map(self, label: str, jobs: Sequence[Callable[[], Result]]) -> Iterator[Result]:
        """The jobs' results, in order. Few are held at once, so a caller can stream them."""
        pool = self._pool()
        submitted = (pool.submit(job) for job in jobs)
        running = deque(itertools.islice(submitted, 4 * self._size()))
        self.progress(label, 0, len(jobs))
        try:
            for done in range(1, len(jobs) + 1):
                result = running.popleft().result()
                running.extend(itertools.islice(submitted, 1))
                self.progress(label, done, len(jobs))
                yield result
        except BrokenProcessPool as error:
            raise JitwinError(
                "a worker process stopped, most likely for lack of memory. Try fewer --workers."
            ) from error
        finally:
            # After an error or an interrupt, stop the work that nobody waits for.
            started = [future for future in running if not future.cancel()]
            if wait(started, _PATIENCE).not_done:
                pool.shutdown(wait=False, kill_workers=True)

    def _size(self) -> int:
        return self.count or loky.cpu_count()

    def _pool(self) -> Any:
        environment = {
            **dict.fromkeys(_THREAD_SETTINGS, "1"),
            "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",  # Compiled programs are not a leak.
            "MALLOC_ARENA_MAX": "1",  # Else each of the compiler's threads keeps a heap of its own.
            "JAX_PLATFORMS": "cpu",
            "JAX_CPU_ENABLE_ASYNC_DISPATCH": "false",
            **{name: str(value) for name, value in cache_settings().items()},
        }
        return loky.get_reusable_executor(
            self._size(),
            timeout=300,
            env=environment,
            initializer=_leave_with,
            initargs=(os.getpid(),),
        )


def cache_settings() -> dict[str, Any]:
    folder = os.environ.get("JITWIN_CACHE") or platformdirs.user_cache_dir("jitwin")
    return {
        "JAX_COMPILATION_CACHE_DIR": folder,
        "JAX_COMPILATION_CACHE_MAX_SIZE": _CACHE_BYTES,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0.2,
    }


def _leave_with(parent: int) -> None:
    """A worker whose command was killed would otherwise keep its memory for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    if os.getppid() == parent:  # On Windows a launcher may stand between them.
        threading.Thread(target=watch, daemon=True).start()

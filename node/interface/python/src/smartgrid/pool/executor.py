"""A `concurrent.futures.Executor` whose calls run at the community's sites."""

import atexit
import concurrent.futures
import itertools
import os
import shutil
import sys
import tempfile
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from .. import environment
from ..client import Client
from ..errors import BadInput
from ..job_group import JobGroup
from ..options import arguments
from .batch import Backlog, CallFuture
from .calls import CallPickler, Pickled
from .dispatcher import Dispatcher
from .runner import Runner

P = ParamSpec("P")
T = TypeVar("T")

#: The options that say what a job runs, or what it gives.
_NOT_FOR_CALLS = {
    "array",
    "commands",
    "each_line",
    "for_each",
    "metrics",
    "output",
    "resume",
    "wait",
}
#: The options that hold for a whole task, so that calls with them share none.
_FOR_ONE_CALL = {"at_most_once", "checkpoint", "retries", "time"}


class _Pool:
    """What outlives an executor that is dropped while its calls run."""

    def __init__(self, client: Client, options: dict[str, Any], max_jobs: int | None) -> None:
        variables = {**environment.VARIABLES, **client.program.variables}
        # Paths in the options go on meaning the same if the process changes its directory.
        self.jobs = JobGroup(replace(client.program, variables=variables, directory=os.getcwd()))
        with arguments({**options, "input": None, "data": None, "project": None}) as flags:
            self.jobs.quiet.json("check", *flags, "--", "true")
        spool = Path(tempfile.mkdtemp(prefix="smartgrid-"))
        self._remove_spool = weakref.finalize(self, shutil.rmtree, spool, ignore_errors=True)
        self._remove_spool.atexit = False
        self.pickler, self.pickling = CallPickler(spool), threading.RLock()
        self.runner = Runner(self.jobs, options, spool, self.pickler.imports)
        self.dispatcher, self._process = Dispatcher(self.runner, max_jobs), os.getpid()
        atexit.register(self._at_exit)

    def interrupt(self) -> None:
        self.dispatcher.stop(self.dispatcher.futures())

    def terminate(self) -> None:
        self.dispatcher.close()
        self.jobs.is_abandoned.set()
        self.jobs.cancel_all()
        self.interrupt()
        self.dispatcher.join()
        self._clean_up()

    def finish(self) -> None:
        try:
            self.dispatcher.close()
            self.dispatcher.join()
        except KeyboardInterrupt:
            self.terminate()
            raise
        self._clean_up()

    def _clean_up(self) -> None:
        atexit.unregister(self._at_exit)
        self._remove_spool()

    def _at_exit(self) -> None:
        if os.getpid() != self._process:
            return
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            self.terminate()
        else:
            self.finish()


class Executor(concurrent.futures.Executor):
    """Runs functions with your Python and your packages, wherever there is room.

    `max_workers` caps the tasks that are under way at once. The other keywords are the options of
    `smartgrid submit`, and hold for each call.
    """

    def __init__(
        self, max_workers: int | None = None, *, client: Client | None = None, **options: Any
    ) -> None:
        options = {name: value for name, value in options.items() if value is not None}
        if max_workers is not None and max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        for name in _NOT_FOR_CALLS & options.keys():
            raise BadInput(f"an Executor takes no `{name}`", "`Client.submit` does")
        max_workers = options.pop("max_running", max_workers)
        self._may_batch = not any(options.get(name) for name in _FOR_ONE_CALL)
        self._max_workers = max_workers
        self._pool = _Pool(client or Client(), options, max_workers)
        weakref.finalize(self, self._pool.dispatcher.close).atexit = False

    def slots(self) -> int:
        """How many calls the known sites could run at once."""
        return min(self._pool.runner.slots(), self._max_workers or sys.maxsize)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._add(fn, [{**dict(enumerate(args)), **kwargs}])[0]  # type: ignore[dict-item]

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Short calls share tasks by themselves, so `chunksize` has no effect."""
        if chunksize < 1 or (buffersize is not None and buffersize < 1):
            raise ValueError("chunksize and buffersize must be >= 1")
        deadline = None if timeout is None else time.monotonic() + timeout
        calls: Iterator[dict[int | str, Any]] = (dict(enumerate(it)) for it in zip(*iterables))
        futures = deque(self._add(fn, itertools.islice(calls, buffersize)))

        def results() -> Iterator[T]:
            try:
                while futures:
                    left = None if deadline is None else deadline - time.monotonic()
                    yield futures[0].result(left)
                    futures.popleft()
                    if buffersize is not None and len(futures) <= buffersize // 2:
                        more = itertools.islice(calls, buffersize - len(futures))
                        futures.extend(self._add(fn, more))
            finally:
                self._pool.dispatcher.stop(reversed(futures))

        return results()

    def _add(
        self, fn: Callable[..., Any], calls: Iterable[dict[int | str, Any]]
    ) -> list[CallFuture]:
        pool, futures = self._pool, []
        function: Pickled | None = None
        seen: dict[int, tuple[Any, Pickled]] = {}
        pool.dispatcher.require_open()
        for given in calls:
            futures.append(future := CallFuture(None, pool.interrupt))
            try:
                with pool.pickling:
                    function = function or pool.pickler.pickle(fn)
                    future.call = pool.pickler.call(function, given, seen)
            except Exception as error:
                future.fail(error)
        size = -(-len(futures) // self.slots()) if self._may_batch else 1
        name = getattr(fn, "__name__", type(fn).__name__)
        pool.dispatcher.add(Backlog(str(name), deque(futures), size, self._may_batch))
        return futures

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._pool.dispatcher.close()
        for future in self._pool.dispatcher.futures() if cancel_futures else []:
            future.cancel()
        if wait:
            self._pool.finish()

    def terminate(self) -> None:
        """Shuts down, and stops the calls that run too."""
        self._pool.terminate()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, KeyboardInterrupt):
            self.terminate()
        else:
            self.shutdown()

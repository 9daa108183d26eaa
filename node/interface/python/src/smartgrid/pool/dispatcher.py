"""The threads that keep an executor's jobs going."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from functools import partial

from ..errors import Error
from ..job import Job
from .batch import Backlog, Batch, CallFuture
from .runner import Runner

_THREADS = 4
#: The node is asked after a tenth of the time that nothing has happened, within these seconds.
_QUICKEST_POLL, _SLOWEST_POLL = 0.01, 1.0
#: Beyond twice the slots, so that sites which are not known yet are looked for.
_SPARE_JOBS = 8


class Dispatcher:
    def __init__(self, runner: Runner, max_jobs: int | None) -> None:
        self._runner, self._max_jobs = runner, max_jobs
        self._changed = threading.Condition()
        self._backlogs: deque[Backlog] = deque()
        #: The batches that are under way, those of them whose jobs are open, and those to collect.
        self._batches: set[Batch] = set()
        self._open: dict[Job, Batch] = {}
        self._ended: deque[Batch] = deque()
        self._last_news = time.monotonic()
        self._is_closed = False
        self._threads = [
            threading.Thread(target=work, name="smartgrid", daemon=True)
            for work in [self._poll, *[self._work] * _THREADS]
        ]
        for thread in self._threads:
            thread.start()

    def require_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def add(self, backlog: Backlog) -> None:
        for future in backlog.futures:
            future.add_done_callback(self._on_done)  # type: ignore[arg-type]
        with self._changed:
            self.require_open()
            self._backlogs.append(backlog)
            self._changed.notify_all()

    def futures(self) -> list[CallFuture]:
        """All that have no result yet, those that would start last first."""
        with self._changed:
            holders: list[Backlog | Batch] = [*self._batches, *self._backlogs]
            return [future for it in holders for future in it.futures][::-1]

    def stop(self, futures: Iterable[CallFuture]) -> None:
        """Cancels futures, even those that run."""
        for future in futures:
            if not future.cancel():
                future.fail(CancelledError())

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def join(self) -> None:
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def _on_done(self, future: CallFuture) -> None:
        """Cancels a job once nobody waits for it."""
        future.announce()
        if (job := future.job) is None or job not in self._open:
            return
        with self._changed:
            batch = self._open.get(job)
            if batch is None or not all(it.done() for it in batch.futures):
                return
            del self._open[job]
        self._cancel(batch, job)

    def _cancel(self, batch: Batch, job: Job) -> None:
        try:
            self._runner.jobs.quiet.json("cancel", job.id)
        except Error as error:
            self._runner.jobs.notice(f"warning: job {job} may go on: {error.message}")
        finally:
            self._finish(batch)

    def _finish(self, batch: Batch) -> None:
        with self._changed:
            self._batches.discard(batch)
            self._last_news = time.monotonic()
            self._changed.notify_all()

    def _is_over(self) -> bool:
        return self._is_closed and not self._backlogs and not self._batches

    def _next_step(self) -> tuple[Callable[[Batch], None], Batch] | None:
        with self._changed:
            while not self._is_over():
                if self._ended:
                    return self._collect, self._ended.popleft()
                most = self._max_jobs or 2 * self._runner.slots() + _SPARE_JOBS
                if not self._backlogs or len(self._batches) >= most:
                    self._changed.wait()
                    continue
                batch = self._backlogs[0].take()
                if not self._backlogs[0].futures:
                    self._backlogs.popleft()
                if batch.futures:
                    self._batches.add(batch)
                    return self._submit, batch
            self._changed.notify_all()
        return None

    def _work(self) -> None:
        while step := self._next_step():
            act, batch = step
            try:
                act(batch)
            except Exception as error:
                for future in batch.futures:
                    future.fail(error)
                self._finish(batch)

    def _submit(self, batch: Batch) -> None:
        job = batch.job = self._runner.submit(batch)
        with self._changed:
            for future in batch.futures:
                future.job = job
            if is_wanted := not all(it.done() for it in batch.futures):
                self._open[job], self._last_news = batch, time.monotonic()
                self._changed.notify_all()
        if not is_wanted:
            self._cancel(batch, job)

    def _collect(self, batch: Batch) -> None:
        assert batch.job is not None
        if (report := self._runner.collect(batch, batch.job)) is None:
            with self._changed:
                self._open[batch.job] = batch
                self._changed.notify_all()
            return
        with self._changed:
            backlog, rest = batch.backlog, batch.futures[report.count :]
            if rest and not backlog.futures:
                self._backlogs.appendleft(backlog)
            backlog.futures.extendleft(reversed(rest))
            if report.share_of_time is not None and backlog.may_batch:
                backlog.resize(report.share_of_time, report.count, self._runner.slots())
        self._finish(batch)

    def _poll(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._open or self._is_over())
                news = self._last_news
                pause = min((time.monotonic() - news) / 10, _SLOWEST_POLL)
                self._changed.wait_for(partial(self._has_news, news), pause)
                if self._is_over():
                    return
            time.sleep(_QUICKEST_POLL)
            try:
                self._look()
            except Exception as error:
                for future in self.futures():
                    future.fail(error)

    def _has_news(self, since: float) -> bool:
        return self._last_news > since

    def _look(self) -> None:
        with self._changed:
            watched = dict(self._open)
        states = self._runner.jobs.patiently(self._runner.jobs.open_jobs)
        self._runner.refresh_sites()
        for job, batch in watched.items():
            if states.get(job.id) == "running":
                batch.futures[0].announce()
        with self._changed:
            ended = [job for job in watched if job.id not in states and job in self._open]
            self._ended.extend(map(self._open.pop, ended))
            self._changed.notify_all()

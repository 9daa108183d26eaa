"""Some calls that run as one job: what is sent, and what becomes of what comes back."""

import pickle
import sys
import zipfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

import _smartgrid_worker
from _smartgrid_worker import Record, read_records

from ..errors import TaskFailed, UntrustedResult
from ..job import Job
from .calls import Call, File

_MAX_CALLS, _MAX_FILES, _MAX_BYTES = 10_000, 200, 64 << 20


class CallFuture(Future[Any]):
    """It can be cancelled until its task is seen to run."""

    def __init__(self, call: Call | None, on_interrupt: Callable[[], None]) -> None:
        super().__init__()
        self.call, self._on_interrupt = call, on_interrupt
        self._is_announced = False
        #: The job that it has been sent in, once there is one.
        self.job: Job | None = None

    def announce(self) -> None:
        """Marks it as running or, if it is cancelled, wakes those who wait for it."""
        with self._condition:
            if not self._is_announced and (self.cancelled() or not self.done()):
                self._is_announced = True
                self.set_running_or_notify_cancel()

    def settle(self, get: Callable[[], Any]) -> None:
        """Gives it what a function returns or raises, unless it is done."""
        self.call = None
        with suppress(InvalidStateError):
            try:
                value = get()
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(value)

    def fail(self, error: BaseException) -> None:
        self.call = None
        with suppress(InvalidStateError):
            self.set_exception(error)

    def result(self, timeout: float | None = None) -> Any:
        try:
            return super().result(timeout)
        except KeyboardInterrupt:
            if not self.done():
                self._on_interrupt()
            raise


@dataclass
class Backlog:
    """The calls of one `map` or `submit` that no job has, and how many go into the next."""

    name: str
    futures: deque[CallFuture]
    size: int = 1
    may_batch: bool = False

    def take(self) -> "Batch":
        batch, size = Batch(self), 0
        while self.futures and len(batch.futures) < min(self.size, _MAX_CALLS):
            if (call := (future := self.futures.popleft()).call) and not future.done():
                batch.futures.append(future)
                batch.calls.append(call)
                for part in call.parts()[1:]:
                    size += len(part.data) if isinstance(part.data, bytes) else 0
                for file in (it for part in call.parts() for it in part.files()):
                    size += 0 if file in batch.files or len(batch.calls) == 1 else file.size
                    batch.files[file] = None
                if size > _MAX_BYTES or len(batch.files) > _MAX_FILES:
                    break
        return batch

    def resize(self, share_of_time: float, calls: int, slots: int) -> None:
        """Fits a batch to a task's time, given what share of that some calls have taken."""
        fitting = int(calls / max(share_of_time, 1e-9))
        even = -(-len(self.futures) // slots)
        self.size = max(1, min(fitting, max(even, fitting // 10)))


@dataclass(eq=False)
class Batch:
    backlog: Backlog
    futures: list[CallFuture] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    files: dict[File, None] = field(default_factory=dict)
    job: Job | None = None

    def write(self, to: Path) -> None:
        calls = [
            (it.arguments.for_worker(), {key: part.for_worker() for key, part in it.large.items()})
            for it in self.calls
        ]
        to.write_bytes(pickle.dumps((self.calls[0].function.for_worker(), calls), protocol=5))

    def deliver(self, results: bytes, load: Callable[[bytes], Any]) -> tuple[int, float | None]:
        """Settles the first futures. Returns how many, and their share of the task's time if the
        worker has got as far as saying that."""
        count = 0
        for kind, payload in read_records(results):
            if kind == Record.END:
                return count, float(payload)
            if count < len(self.futures):
                decode = _DECODERS[kind]
                self.futures[count].settle(lambda: decode(payload, load))  # noqa: B023
                count += 1
        return count, None


class RemoteTraceback(Exception):
    """The cause of each exception that has come from a site."""


def _value(payload: bytes, load: Callable[[bytes], Any]) -> Any:
    try:
        return load(payload)
    except UntrustedResult:
        raise
    except Exception as error:
        raise TaskFailed(f"the call's result cannot be unpickled: {error!r}") from error


def _exception(payload: bytes, load: Callable[[bytes], Any]) -> None:
    """The forms of an exception hold less and less, and the first that can be read is raised."""
    text, *forms = (it for _, it in read_records(payload))
    traceback = text.decode(errors="replace").strip()
    error: BaseException = TaskFailed(f"the call raised {traceback.rpartition(chr(10))[2]}")
    for form in forms:
        with suppress(Exception):
            if isinstance(found := load(form), BaseException):
                error = found
                break
    raise error from RemoteTraceback(f'\n"""\n{traceback}\n"""')


def _problem(payload: bytes, _: Callable[[bytes], Any]) -> None:
    raise TaskFailed(payload.decode(errors="replace"))


_DECODERS = {Record.VALUE: _value, Record.EXCEPTION: _exception, Record.PROBLEM: _problem}


def write_worker(to: Path) -> None:
    """An archive that Python can run, so that a site's Python needs nothing of ours."""
    with zipfile.ZipFile(to, "w") as archive:
        start = f"from _smartgrid_worker.run import main\nmain({sys.version_info[:2]})\n"
        archive.writestr(zipfile.ZipInfo("__main__.py"), start)
        for package in (_smartgrid_worker, cloudpickle):
            for file in sorted(Path(str(package.__file__)).parent.glob("*.py")):
                entry = zipfile.ZipInfo(f"{package.__name__}/{file.name}")
                archive.writestr(entry, file.read_bytes())

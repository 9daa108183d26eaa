"""A task: it makes calls until its time is up, and leaves the rest to its caller."""

import io
import mmap
import os
import pickle
import sys
import time
import traceback
from typing import Any

from . import RESULTS, Record, record, values

#: A task starts calls for this many seconds, or this many times as long as its start has taken.
_LEAST_TIME, _TIMES_THE_START = 2.0, 5

Part = tuple[bytes | str, list[str]]


class _Task:
    def __init__(self, files: list[str]) -> None:
        self._files = {os.path.basename(path): os.path.abspath(path) for path in files}
        self._classes: dict[type, int] = {}

    def _map(self, name: str) -> mmap.mmap:
        """Each call may change its own copy."""
        with open(self._files[name], "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

    def load(self, part: Part) -> Any:
        data, buffers = part
        stream = io.BytesIO(data) if isinstance(data, bytes) else self._map(data)
        unpickler = pickle.Unpickler(stream, buffers=map(self._map, buffers))
        value = unpickler.load()
        self._classes.update((kind, number) for number, kind in unpickler.load().items())
        return value

    def call(self, function: Any, small: Part, large: dict[int | str, Part]) -> bytes:
        try:
            given = self.load(small) | {key: self.load(part) for key, part in large.items()}
            named = {key: it for key, it in given.items() if isinstance(key, str)}
            value = function(*(it for key, it in given.items() if key not in named), **named)
        except BaseException as error:
            return self.raised(error)
        try:
            return record(Record.VALUE, values.dumps(value, self._classes))
        except Exception as error:
            problem = f"the call's result cannot be pickled: {type(error).__name__}: {error}"
            return record(Record.PROBLEM, problem.encode(errors="replace"))

    def raised(self, error: BaseException) -> bytes:
        below = error.__traceback__ and error.__traceback__.tb_next
        text = "".join(traceback.format_exception(type(error), error, below))
        forms = [text.encode(errors="replace"), *values.exception_forms(error, self._classes)]
        return record(Record.EXCEPTION, b"".join(record(Record.VALUE, it) for it in forms))


def main(version: tuple[int, int]) -> None:
    started, process = time.monotonic(), os.getpid()
    calls_file, count, *paths = sys.argv[1:]
    modules, task = paths[: int(count)], _Task(paths[int(count) :])
    del sys.argv[1:]
    sys.path[0] = os.path.abspath(sys.path[0])
    sys.path[1:1] = dict.fromkeys([*(os.path.dirname(os.path.abspath(it)) for it in modules), ""])
    with open(calls_file, "rb") as file:
        pickled_function, calls = pickle.load(file)
    with open(RESULTS, "wb") as results:
        function, trouble = None, None
        if sys.version_info[:2] != version:
            problem = "the task has Python %d.%d, and the caller %d.%d"
            trouble = record(Record.PROBLEM, (problem % (*sys.version_info[:2], *version)).encode())
        else:
            try:
                function = task.load(pickled_function)
            except BaseException as error:
                trouble = task.raised(error)
        began = time.monotonic()
        allowed = max(_LEAST_TIME, _TIMES_THE_START * (began - started))
        for small, large in calls:
            outcome = trouble or task.call(function, small, large)
            if os.getpid() != process:
                os._exit(0)
            results.write(outcome)
            results.flush()
            if time.monotonic() - began > allowed:
                break
        results.write(record(Record.END, str((time.monotonic() - began) / allowed).encode()))

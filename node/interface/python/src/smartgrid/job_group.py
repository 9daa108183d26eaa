"""The jobs of one executor, which are watched and cancelled together."""

import itertools
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from .errors import Unreachable
from .job import Job
from .program import Program

T = TypeVar("T")

_OUTAGE_PAUSE = 1.0
#: Leaves room for the group's tag within the limit of a job's name.
_MAX_NAME_BYTES = 160


class JobGroup:
    """Each job's name ends in the group's tag, so that one request lists those still open."""

    def __init__(self, program: Program) -> None:
        self._show, self._shown = program.on_notice, set[str]()
        self.program = replace(program, on_notice=self.notice)
        self.quiet = replace(program, on_notice=lambda _: None)
        self._tag, self._numbers = f"[{secrets.token_hex(4)}-", itertools.count(1)
        self._began = time.monotonic()
        #: Once it is set, nothing more is submitted, and no outage is waited out.
        self.is_abandoned = threading.Event()

    def notice(self, line: str) -> None:
        """Shows a line, unless an earlier job has caused the same."""
        if line not in self._shown:
            self._shown.add(line)
            self._show(line)

    def patiently(self, request: Callable[[], T]) -> T:
        """Makes a request, however long the node is away."""
        while True:
            try:
                return request()
            except Unreachable as outage:
                if self.is_abandoned.wait(_OUTAGE_PAUSE):
                    raise
                self.notice(f"warning: {outage.message}; still waiting")

    def submit(self, name: str, command: Sequence[object], options: Mapping[str, Any]) -> Job:
        mark, tries = f"{self._tag}{next(self._numbers)}]", itertools.count()
        name = name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")

        def once() -> Job:
            # An earlier try may have been accepted, and only its answer lost.
            for found in self._list(f"--name={mark}") if next(tries) else []:
                return Job(self.program, found["id"])
            return Job.submit(self.program, command, {**options, "name": f"{name} {mark}"})

        return self.patiently(once)

    def _list(self, *filters: str) -> list[dict[str, Any]]:
        since = f"--since={time.monotonic() - self._began + 3600:.0f}s"
        return list(self.quiet.json("jobs", "--all", since, *filters))

    def open_jobs(self) -> dict[str, str]:
        """The state of each job that waits or runs, by its id."""
        jobs = self._list(f"--name={self._tag}", "--state=waiting,running")
        return {job["id"]: job["state"] for job in jobs}

    def cancel_all(self) -> None:
        """Returns once their tasks are gone."""
        try:
            if ids := self.open_jobs():
                self.quiet.json("cancel", *ids)
        except Unreachable as outage:
            left = f"`smartgrid jobs --name '{self._tag}'` lists the jobs that may go on"
            self.notice(f"warning: {outage.message}; {left}")

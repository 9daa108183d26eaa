"""A job that has been submitted."""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from . import display
from .errors import JobFailed
from .options import arguments
from .program import Program, StrPath, failure

#: How often a wait shows its progress.
_REFRESH = 1.0
_TIMED_OUT = 4
_TASK_COLUMNS = ("state", "site", "exit_code", "wall_s", "reason")


class Results(list[dict[str, Any]]):
    """A row for each task, with its values and its metrics. `pandas.DataFrame` takes it."""

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self).set_index("index") if self else pandas.DataFrame()

    def _repr_html_(self) -> str:
        return display.table(self)


@dataclass(frozen=True)
class Job:
    program: Program = field(repr=False, compare=False)
    id: str

    def __str__(self) -> str:
        return self.id

    @staticmethod
    def submit(
        program: Program, command: Sequence[object] | StrPath | None, options: Mapping[str, Any]
    ) -> "Job":
        if command is None:
            what = []
        elif isinstance(command, str | os.PathLike):
            what = [os.path.join(".", command) if str(command)[:1] == "-" else os.fspath(command)]
        else:
            what = ["--", *map(str, command)]
        with arguments({**options, "wait": None}) as flags:
            job = Job(program, program.json("submit", *flags, *what)["id"])
        return job.wait() if options.get("wait") else job

    def _ask(self, command: str, **options: Any) -> Any:
        with arguments(options) as flags:
            return self.program.json(command, self.id, *flags)

    def status(self) -> dict[str, Any]:
        """As `smartgrid status --json`, with `state`, `ended` and the counts of `tasks`."""
        return json.loads(self._output("status", "--json")[0])  # type: ignore[no-any-return]

    def tasks(self) -> list[dict[str, Any]]:
        return list(self._ask("tasks"))

    def explain(self) -> str:
        """Why its tasks wait, or why they failed."""
        return self._output("explain")[0]

    def wait(
        self, timeout: float | timedelta | None = None, *, check: bool = True, progress: bool = True
    ) -> "Job":
        """Waits for its end, through any outage. With `check`, it raises unless it succeeds."""
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        with display.Progress(is_shown=progress) as shown:
            while True:
                step = max(0.0, min(_REFRESH, deadline - time.monotonic()))
                code, stdout, stderr = self.program.capture(
                    "wait", self.id, "--json", "--forever", f"--timeout={step * 1000:.0f}ms"
                )
                said = stderr.decode(errors="replace").strip()
                if stdout:
                    shown.update(json.loads(stdout))
                if code != _TIMED_OUT or time.monotonic() >= deadline:
                    break
        if code == _TIMED_OUT:
            hint = "`job.explain()` says why; the job goes on"
            raise failure(code, f"job {self} has not ended after {seconds:g} s\nhint: {hint}")
        if code != 0 and not stdout:
            raise failure(code, said)
        if code != 0 and check:
            hint = "`job.logs(stream='stderr')` has more, and `wait(check=False)` does not raise"
            raise JobFailed(said, hint)
        return self

    def logs(
        self,
        task: int | str | None = None,
        *,
        stream: Literal["stdout", "stderr"] = "stdout",
        **options: Any,
    ) -> str:
        """What its tasks have printed, with the options of `smartgrid logs`."""
        with arguments({"task": task, **options}) as flags:
            return self._output("logs", *flags)[("stdout", "stderr").index(stream)]

    def results(self, **options: Any) -> Results:
        """Each task's values, metrics and state, with the options of `smartgrid results`."""
        tasks = self._ask("results", **options)
        names = dict.fromkeys(name for task in tasks for name in task["values"])
        kinds = {name: _kind([it["values"].get(name, "0") for it in tasks]) for name in names}
        taken = {"index", "step", *_TASK_COLUMNS}
        rows = Results()
        for task in tasks:
            row = {"index": task["index"], **({"step": task["path"]} if task["path"] else {})}
            for name, value in task["values"].items():
                row[f"value.{name}" if name in taken else name] = kinds[name](value)
            for name, value in task["metrics"].items():
                row[f"metric.{name}" if name in taken or name in names else name] = value
            rows.append(row | {name: task[name] for name in _TASK_COLUMNS})
        return rows

    def fetch(self, to: StrPath, **options: Any) -> list[Path]:
        """Copies its outputs to a directory, with the options of `smartgrid fetch`."""
        return [Path(file) for file in self._ask("fetch", to=to, **options)["files"]]

    def cancel(self) -> None:
        self._ask("cancel")

    def rerun(self, **options: Any) -> "Job":
        """Submits it again with its files as they are now, reusing what has not changed."""
        job = Job(self.program, self._ask("rerun", **{**options, "wait": None})["id"])
        return job.wait() if options.get("wait") else job

    def _output(self, command: str, *flags: str) -> tuple[str, str]:
        code, *printed = self.program.capture(command, self.id, *flags)
        stdout, stderr = (it.decode(errors="replace") for it in printed)
        if code != 0:
            raise failure(code, stderr[max(0, stderr.rfind("error: ")) :])
        return stdout, stderr

    def _repr_html_(self) -> str:
        return display.job(self.status())


def _kind(column: list[str]) -> Callable[[str], Any]:
    """Values are text. A column becomes numbers if that loses nothing, as it would of `007`."""
    if all(_is_written_as(text, int) for text in column):
        return int
    is_number = (_is_written_as(it, float) or _is_written_as(it, _whole) for it in column)
    return float if all(is_number) else str


def _whole(text: str) -> int:
    return int(float(text))


def _is_written_as(text: str, kind: Callable[[str], Any]) -> bool:
    try:
        return str(kind(text)) == text
    except (ValueError, OverflowError):
        return False

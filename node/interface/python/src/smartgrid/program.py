"""Running the `smartgrid` program."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from .errors import BadInput, Error, Timeout, Unreachable

StrPath = str | os.PathLike[str]

#: By the program's exit status.
_ERRORS: dict[int, type[Error]] = {2: BadInput, 3: Unreachable, 4: Timeout}


@cache
def executable() -> Path:
    """The one that was installed with this package. In a source tree, the one in the PATH."""
    installed = (file for it in metadata.distributions(name="smartgrid") for file in it.files or [])
    ours = (file.locate() for file in installed if file.parts[-2:] == ("bin", "smartgrid"))
    found = next(ours, None) or shutil.which("smartgrid")
    if found is None:
        raise Error("the program `smartgrid` is missing", "install this package again")
    return Path(found).resolve()


def show_notice(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def failure(status: int, printed: str) -> Error:
    """The exception for what the program has printed as it failed."""
    message, _, hint = printed.strip().removeprefix("error: ").partition("\nhint: ")
    if not hint:
        message, _, hint = message.partition("\n\n  tip: ")
    # What follows is about how to type a command.
    message, hint = (it.split("\n\nUsage: ")[0].split("\n\nFor more ")[0] for it in (message, hint))
    return _ERRORS.get(status, Error)(message or f"smartgrid exited with {status}", hint or None)


@dataclass(frozen=True)
class Program:
    """The program, with the options and variables that name its node."""

    node: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    directory: StrPath | None = None
    #: Gets each line of its progress and its warnings.
    on_notice: Callable[[str], None] = show_notice

    def _start(self, arguments: tuple[str, ...], stdout: Any) -> "subprocess.Popen[bytes]":
        # uv lies beside it, and the environment may not be activated.
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(executable().parent)])
        return subprocess.Popen(
            [str(executable()), *self.node, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env={**os.environ, "PATH": path, **self.variables},
            cwd=self.directory,
            # Ctrl-C is for Python, which may need this very program to cancel its jobs.
            start_new_session=True,
        )

    def capture(self, *arguments: str) -> tuple[int, bytes, bytes]:
        """Its exit status, its output and its errors."""
        with self._start(arguments, subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate()
            finally:
                process.kill()
        return process.returncode, stdout, stderr

    def json(self, *arguments: str) -> Any:
        """What it prints with `--json`. Notices are passed on as they come."""
        with tempfile.TemporaryFile() as out, self._start(("--json", *arguments), out) as process:
            problem = ""
            try:
                for raw in process.stderr or ():
                    line = raw.decode(errors="replace")
                    if problem or line.startswith("error: "):
                        problem += line
                    else:
                        self.on_notice(line.rstrip("\n"))
                if process.wait() != 0:
                    raise failure(process.returncode, problem)
            finally:
                process.kill()
            out.seek(0)
            return json.loads(out.readline())

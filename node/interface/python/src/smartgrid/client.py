"""Submitting commands and job files."""

import os
from collections.abc import Sequence
from typing import Any

from .job import Job
from .options import arguments
from .program import Program, StrPath


class Client:
    """Speaks to one node. What is left out is found as the command line finds it."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        dir: StrPath | None = None,
        ca_file: StrPath | None = None,
    ) -> None:
        paths = {"dir": dir, "ca_file": ca_file}
        node = {name: os.path.abspath(path) for name, path in paths.items() if path is not None}
        with arguments({"url": url, **node}) as flags:
            variables = {} if token is None else {"SMARTGRID_TOKEN": token}
            self.program = Program(tuple(flags), variables)

    def submit(self, command: Sequence[object] | StrPath | None = None, **options: Any) -> Job:
        """Submits a program with its arguments, or a job file, with the options of `submit`."""
        return Job.submit(self.program, command, options)

    def job(self, id: str = "last") -> Job:
        """A job that has been submitted before, at any node."""
        return Job(self.program, self.program.json("status", "--", id)["id"])

    def jobs(self, **filters: Any) -> list[Job]:
        """Your jobs at this node, with the options of `smartgrid jobs`."""
        with arguments(filters) as flags:
            return [Job(self.program, job["id"]) for job in self.program.json("jobs", *flags)]

    def sites(self) -> list[dict[str, Any]]:
        """The sites that the node knows."""
        return list(self.program.json("sites"))

"""Sending one batch to the node, and bringing its results back."""

import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from _smartgrid_worker import RESULTS

from .. import environment
from ..errors import TaskFailed
from ..job import Job
from ..job_group import JobGroup
from ..options import items_of
from . import trusting
from .batch import Batch, write_worker
from .imports import Imports

#: For how many seconds the list of sites is used again.
_SITES_AGE = 5.0


@dataclass(frozen=True)
class Report:
    """How many of a batch's calls are done with, and what share of a task's time they took."""

    count: int
    share_of_time: float | None


class Runner:
    def __init__(
        self, jobs: JobGroup, options: Mapping[str, Any], spool: Path, imports: Imports
    ) -> None:
        self.jobs, self._options, self._spool, self._imports = jobs, options, spool, imports
        self._worker = spool / "smartgrid-worker.zip"
        write_worker(self._worker)
        self._sites, self._sites_seen = jobs.quiet.json("sites"), time.monotonic()
        self._first_submission, self._is_prepared = threading.Lock(), False

    def refresh_sites(self) -> None:
        if time.monotonic() - self._sites_seen > _SITES_AGE:
            self._sites_seen = time.monotonic()
            self._sites = self.jobs.quiet.json("sites")

    def slots(self) -> int:
        """How many tasks the known sites could run at once, by their cores."""
        named, cores = items_of(self._options.get("site") or []), self._options.get("cores") or 1
        sites = (it for it in self._sites if not named or it["name"] in named or it["id"] in named)
        return max(1, sum(site["cores"] // int(cores) for site in sites if site["state"] == "up"))

    def submit(self, batch: Batch) -> Job:
        if not self._is_prepared:
            # It may have to fetch and pack the software, which the others then find.
            with self._first_submission:
                if not self._is_prepared:
                    job = self._submit(batch)
                    self._is_prepared = True
                    return job
        return self._submit(batch)

    def _submit(self, batch: Batch) -> Job:
        own = dict(self._imports.own)
        modules = [path for paths in own.values() for path in paths]
        files = [file.path for file in batch.files]
        with tempfile.TemporaryDirectory(dir=self._spool) as directory:
            batch.write(calls := Path(directory, "smartgrid-calls"))
            installed = (name for name, paths in own.items() if not paths)
            options = {
                **self._options,
                **environment.software(self._options, installed, self._spool),
                "input": [self._worker, calls, *modules, *items_of(self._options.get("input", []))],
                "data": [*files, *items_of(self._options.get("data", []))],
                "output": RESULTS,
            }
            # Each of these paths becomes the one at which its file arrives.
            command = ["python", self._worker, calls, len(modules), *modules, *files]
            return self.jobs.submit(options.get("name") or batch.backlog.name, command, options)

    def collect(self, batch: Batch, job: Job) -> Report | None:
        """Settles the calls that a job has got to, unless it has not ended after all."""
        quiet = Job(self.jobs.quiet, job.id)
        (task,) = self.jobs.patiently(quiet.tasks)
        if task["state"] in ("waiting", "running"):
            return None
        with tempfile.TemporaryDirectory(dir=self._spool) as directory:
            files = self.jobs.patiently(lambda: quiet.fetch(directory, logs=True))
            found = {file.name: file.read_bytes() for file in files}
        for name, stream in [("stdout", sys.stdout), ("stderr", sys.stderr)]:
            if printed := found.get(name):
                print(printed.decode(errors="replace"), end="", file=stream, flush=True)
        is_own = any(site["own"] and site["id"] == task["site_id"] for site in self._sites)
        site = {"name": task["site"], "id": task["site_id"], "own": is_own}
        count, share = batch.deliver(
            found.get(RESULTS, b""), lambda data: trusting.loads(data, site, self._imports)
        )
        if count and share is not None:
            return Report(count, share)
        where = f" at site {task['site']}" if task["site"] else ""
        reason = task["reason"] or "ended without a result"
        failure = TaskFailed(
            f"the call's task{where} {reason}", f"`smartgrid explain {job}` has more"
        )
        # If the results are here, they show which call it was.
        culprits = batch.futures[count : count + 1] if RESULTS in found else batch.futures
        for future in culprits:
            future.fail(failure)
        return Report(count + len(culprits), None)

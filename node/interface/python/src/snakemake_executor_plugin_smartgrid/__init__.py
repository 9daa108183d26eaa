"""`snakemake --executor smartgrid`: each job runs at a site that shares no file system with us."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Optional

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

from . import at_site, smartgrid_values

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=True,
    job_deploy_sources=False,
    can_transfer_local_files=True,
    pass_envvar_declarations_to_cmd=False,
    auto_deploy_default_storage_provider=False,
)

#: Snakemake's options that name places on this machine, or software that travels instead.
_LOCAL_OPTIONS = ("--directory", "--deployment-method", "--conda-prefix", "--apptainer-prefix")


@dataclass
class ExecutorSettings(ExecutorSettingsBase):
    # Snakemake cannot read `str | None` here.
    options: Optional[str] = field(  # noqa: UP045
        default=None,
        metadata={"help": "Options of `smartgrid submit` for every job", "env_var": False},
    )


class Executor(RemoteExecutor):
    def __post_init__(self) -> None:
        # Snakemake loads all plugins at each start, so these wait until this one is used.
        from smartgrid import Client, environment
        from smartgrid.job_group import JobGroup

        from .files import Layout

        self.spool = Path(self.tmpdir)
        self.layout = Layout(self.workflow, self.logger)
        self.jobs = JobGroup(
            replace(
                Client().program,
                variables={**environment.VARIABLES, **self.envvars()},
                directory=self.layout.root,
                on_notice=self.logger.info,
            )
        )
        self.next_seconds_between_status_checks = 0.25

    def get_snakefile(self) -> str:
        return os.path.relpath(str(self.workflow.main_snakefile))

    def run_job(self, job: Any) -> None:
        from smartgrid import Error

        try:
            submitted = self._submit(job)
        except (Error, WorkflowError) as error:
            self.report_job_submission(SubmittedJobInfo(job, aux={"problem": str(error)}))
        else:
            info = SubmittedJobInfo(job, submitted.id, aux={"job": submitted})
            self.report_job_submission(info)

    def _submit(self, job: Any) -> Any:
        from .options import job_options

        with tempfile.TemporaryDirectory(prefix="smartgrid-") as directory:
            orders = Path(directory, "smartgrid-orders.json")
            orders.write_text(
                json.dumps({"arguments": self._arguments(job), **self.layout.orders(job)})
            )
            files = self.layout.files(job)
            files["input"] += [at_site.__file__, smartgrid_values.__file__, orders]
            options = {**job_options(self, job), **files, "output": at_site.OUTPUTS}
            command = ["python", at_site.__file__, orders]
            if before := self.workflow.remote_execution_settings.precommand:
                command = ["sh", "-c", f'{before} && exec "$@"', "sh", *command]
            texts = [self.executor_settings and self.executor_settings.options]
            texts += [job.resources.get("smartgrid_options")]
            more = [word for text in texts for word in shlex.split(text or "")]
            wildcards = () if job.is_group() else job.wildcards_dict.items()
            name = " ".join([job.name, *(f"{key}={value}" for key, value in wildcards)])
            return self.jobs.submit(name, command, {**options, "flags": more})

    def _arguments(self, job: Any) -> list[str]:
        general = self.workflow.spawned_job_args_factory.general_args(self.common_settings)
        arguments, is_local = [], False
        for word in shlex.split(f"{self.get_job_args(job)} {general}"):
            is_local = word in _LOCAL_OPTIONS if word.startswith("--") else is_local
            arguments += [] if is_local else [word]
        if job.is_group() and not any(it.is_shadow for it in job.jobs):
            # A process of its own would read the Snakefile once more, without the job's values.
            arguments.append("--force-use-threads")
        return [*arguments, "--snakefile", self.get_snakefile(), "--directory=.", "--mode=remote"]

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        from smartgrid import Error

        try:
            still_open = self.jobs.patiently(self.jobs.open_jobs) if active_jobs else {}
            for info in active_jobs:
                if self.jobs.is_abandoned.is_set():
                    return
                if "problem" in info.aux:
                    self.report_job_error(info, msg=info.aux["problem"] + "\n")
                elif info.external_jobid in still_open or not self._collect(info):
                    yield info
        except Error:
            if not self.jobs.is_abandoned.is_set():
                raise

    def _collect(self, info: Any) -> bool:
        """Brings a job's files home and reports it, unless it has not ended after all."""
        job = replace(info.aux["job"], program=self.jobs.quiet)
        (task,) = self.jobs.patiently(job.tasks)
        if task["state"] in ("waiting", "running"):
            return False
        fetched = self.spool / job.id
        self.jobs.patiently(lambda: job.fetch(fetched))
        has_succeeded = task["state"] == "succeeded"
        place = fetched / ("" if has_succeeded else "_failed") / at_site.OUTPUTS
        self.layout.put_in_place(info.job, place)
        shutil.rmtree(fetched)
        if has_succeeded:
            self.report_job_success(info)
        else:
            printed = self.jobs.patiently(lambda: job.logs(stream="stderr"))
            lines = "\n".join(printed.splitlines()[-40:])
            self.report_job_error(
                info, msg=f"{lines}\nSmartGRID job {job} at site {task['site']} {task['reason']}. "
            )
        return True

    def cancel_jobs(self, active_jobs: list[Any]) -> None:
        """Snakemake's list lacks the jobs that are being submitted or checked."""
        self.jobs.is_abandoned.set()
        self.jobs.cancel_all()

    def shutdown(self) -> None:
        super().shutdown()
        self.layout.clean_up()

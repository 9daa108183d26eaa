"""What a Snakemake job asks of a site, and the software that it takes along."""

from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.settings import DeploymentMethod

from smartgrid import environment

from .files import members

#: The memory that Snakemake itself takes in a task.
_SNAKEMAKES_MIB = 200


def job_options(executor: Any, job: Any) -> dict[str, Any]:
    def amount(name: str) -> int | None:
        value = job.resources.get(name)
        return value if isinstance(value, int) and value > 0 else None

    files = [file for it in members(job) for file in (*it.input, *it.output, *it.log)]
    memory = amount("mem_mib") or amount("mem_mb")
    return {
        "cores": job.threads,
        "memory": memory and f"{memory + _SNAKEMAKES_MIB}M",
        "time": amount("runtime") and f"{amount('runtime')}m",
        "gpus": amount("gpu"),
        "env": list(executor.envvars()),
        "network": any(it.is_wrapper for it in members(job)) or any(it.is_storage for it in files),
        **_software(executor, job),
    }


def _software(executor: Any, job: Any) -> dict[str, Any]:
    methods = executor.workflow.deployment_settings.deployment_method
    specs = {it.conda_env_spec for it in members(job) if DeploymentMethod.CONDA in methods}
    images = {it.container_img_url for it in members(job) if DeploymentMethod.APPTAINER in methods}
    if len(specs) > 1 or len(images) > 1:
        raise WorkflowError(f"the rules of group {job.name} must have the same software")
    options: dict[str, Any] = {}
    if image := next(iter(images), None):
        options["image"] = image.removeprefix("docker://")
    if spec := next(iter(specs), None):
        if not spec.is_file:
            raise WorkflowError(f"rule {job.name} must name its conda environment by a file")
        file = Path(str(spec.file))
        if not file.is_file():
            file = executor.spool / f"{members(job)[0].rule.name}.yaml"
            file.write_bytes(members(job)[0].conda_env.content)
        pins = environment.requirements(["snakemake"], executor.spool)
        return {**options, "conda": file.absolute(), "pip": pins}
    return {**options, **environment.software({}, ["snakemake"], executor.spool)}

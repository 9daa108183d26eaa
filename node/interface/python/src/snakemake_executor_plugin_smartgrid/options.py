"""What a Snakemake job asks of a site, and the software that it takes along."""

from importlib import metadata
from typing import Any

import yaml
from snakemake.sourcecache import infer_source_file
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
        with executor.workflow.sourcecache.open(infer_source_file(spec.file), "rb") as source:
            text = _with_snakemake(source.read(), executor.layout.imports)
        if not (file := executor.spool / f"conda-{hash(text):x}.yaml").exists():
            file.write_text(text)
        return {**options, "conda": file}
    return {
        **options,
        **environment.software({}, ["snakemake", *executor.layout.imports], executor.spool),
    }


def _with_snakemake(environment_file: bytes, modules: set[str]) -> str:
    """The same environment, with this Snakemake, its plugins, and the packages of these modules."""
    content = yaml.safe_load(environment_file)
    ours = (it for it in metadata.distributions() if it.name.startswith("snakemake"))
    pins = sorted(f"{it.name}=={it.version}" for it in ours)
    pins += sorted(environment.packages_of(modules))
    packages = [it for it in content["dependencies"] if not isinstance(it, dict)]
    pip = [
        it
        for section in content["dependencies"]
        if section not in packages
        for it in section["pip"]
    ]
    dependencies = [*packages, "python>=3.11", {"pip": pip + pins}]
    return str(yaml.safe_dump({**content, "dependencies": dependencies}))

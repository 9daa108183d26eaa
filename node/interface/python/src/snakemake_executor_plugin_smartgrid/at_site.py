"""Runs one Snakemake job in a task. It travels with the job, and needs only Snakemake."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

#: The task's output: a directory with each of the job's files, under its number.
OUTPUTS = "smartgrid-outputs"


def key_of(job: Any) -> str:
    return json.dumps([job.rule.name, job.wildcards_dict], sort_keys=True)


def sizes_of(job: Any) -> dict[str, int]:
    """How many inputs a job has, and how many items are in its parameters that are lists."""
    lists = (it for it in job.params if isinstance(it, list | tuple | set | dict))
    return {"inputs": len(job.input), "items in its parameters": sum(map(len, lists))}


def _stand_in_for(files: list[str]) -> None:
    """A Snakefile may list the files that have stayed behind. Reading one must fail."""
    for file in map(Path, files):
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(mode=0, exist_ok=False)
        except OSError:
            continue  # It is here, or lies in read-only data.


def _expect_sizes(sizes: dict[str, dict[str, int]]) -> None:
    """The Snakefile is read again here, and must not quietly give another job."""
    from snakemake.exceptions import WorkflowError
    from snakemake.jobs import Job

    prepare = Job.prepare

    async def check_and_prepare(job: Any) -> None:
        for what, count in sizes.get(key_of(job), {}).items():
            if (found := sizes_of(job)[what]) != count:
                raise WorkflowError(
                    f"rule {job.rule.name} has {found} {what} at this site, and {count} where it "
                    "was submitted. Its Snakefile looks at files that have not travelled."
                )
        await prepare(job)

    Job.prepare = check_and_prepare


def _link(source: str, target: str) -> None:
    """A link's target travels in its place."""
    try:
        os.link(os.path.realpath(source), target)
    except OSError:
        shutil.copy2(source, target)


def main() -> None:
    from snakemake.cli import main as snakemake

    orders, root = json.loads(Path(sys.argv[1]).read_text()), Path.cwd()
    _stand_in_for(orders["other_files"])
    _expect_sizes(orders["sizes"])
    os.makedirs(orders["directory"], exist_ok=True)
    os.chdir(orders["directory"])
    try:
        snakemake(orders["arguments"])
    finally:
        (root / OUTPUTS).mkdir()
        for number, product in enumerate(orders["products"]):
            source, target = root / product, root / OUTPUTS / str(number)
            if source.is_dir():
                shutil.copytree(source, target, copy_function=_link, ignore_dangling_symlinks=True)
            elif source.is_file():
                _link(str(source), str(target))


if __name__ == "__main__":
    # Its neighbours are the job's files, and no modules.
    del sys.path[0]
    main()

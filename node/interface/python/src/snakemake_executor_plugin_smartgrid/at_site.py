"""Runs one Snakemake job in a task. It travels with the job, and needs only Snakemake."""

import importlib
import json
import os
import shutil
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

#: The task's output: a directory with each of the job's files, under its number.
OUTPUTS = "smartgrid-outputs"


def _stand_in_for(files: list[str]) -> None:
    """A Snakefile may list other jobs' files. Reading one must fail."""
    for file in map(Path, files):
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(mode=0, exist_ok=False)
        except OSError:
            continue  # It is here, or lies in read-only data.


def _impose_values(values: ModuleType, described: dict[str, Any], root: Path) -> None:
    from snakemake.jobs import Job

    prepare = Job.prepare

    async def impose_and_prepare(job: Any) -> None:
        values.impose(job, described[values.key_of(job)], root)
        await prepare(job)

    Job.prepare = impose_and_prepare


def _link(source: str, target: str) -> None:
    """A link's target travels in its place."""
    try:
        os.link(os.path.realpath(source), target)
    except OSError:
        shutil.copy2(source, target)


def main() -> None:
    values = importlib.import_module("smartgrid_values")
    # Its other neighbours are the job's files, and no modules.
    del sys.path[0]
    from snakemake.cli import main as snakemake

    orders, root = json.loads(Path(sys.argv[1]).read_text()), Path.cwd()
    _stand_in_for(orders["other_files"])
    _impose_values(values, orders["values"], root)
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
    main()

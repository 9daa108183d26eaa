"""Which files a Snakemake job takes along, and where those that it makes go."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError

from .smartgrid_values import describe, key_of

#: A Snakefile may read any small file near it, such as a sample sheet. So those travel with every
#: job, up to this size each and together.
_SMALL, _ALL_SMALL = 1 << 20, 50 << 20
_MAX_SMALL_FILES = 2000
#: An input of this size is shared by a site's tasks, and not copied for each.
_LARGE = 16 << 20
_IMPORT = re.compile(r"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)
_IGNORE_FILES = (".gitignore", ".smartgridignore")


def members(job: Any) -> list[Any]:
    return list(job.jobs) if job.is_group() else [job]


def _local(files: Iterable[Any]) -> list[str]:
    return [str(file) for file in files if not file.is_storage]


def _products(job: Any) -> list[str]:
    return [file for it in members(job) for file in _local(it.products())]


def _walk(top: Path) -> Iterator[Path]:
    for directory, below, files in os.walk(top):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in below
        below[:] = sorted({*below} - {".git", ".snakemake", "__pycache__"}) * (not is_environment)
        yield from (Path(directory, name) for name in sorted(files) if not is_environment)


class Layout:
    """A task's directory stands for `root`, which holds the workflow and what it names by `..`."""

    def __init__(self, workflow: Any, logger: Any) -> None:
        self._workflow, self._logger, self._work = workflow, logger, Path.cwd()
        scripts = {
            it.basedir.join(it.script or it.notebook)
            for it in workflow.rules
            if it.script or it.notebook
        }
        named = [*workflow.included, *workflow.configfiles, *scripts]
        paths = (getattr(it, "path", it) for it in named)
        self._sources = [Path(os.path.abspath(it)) for it in paths if os.path.isfile(str(it))]
        snakefiles = (it for it in self._sources if it.name == "Snakefile" or it.suffix == ".smk")
        texts = (it.read_text(errors="replace") for it in snakefiles)
        #: The modules that a site needs to read the workflow.
        self.imports: set[str] = {it for text in texts for it in _IMPORT.findall(text)}
        used = (it for job in workflow.dag.jobs for it in (*_local(job.input), *_products(job)))
        places = [self._work, *(it.parent for it in self._sources)]
        places += (Path(os.path.abspath(it)).parent for it in used if it.startswith(".."))
        self.root = Path(os.path.commonpath(places))
        self._copy = Path(tempfile.mkdtemp(prefix="smartgrid-"))
        tops = {self._work, Path(workflow.main_snakefile).resolve().parent}
        self._names = {it for top in tops if top.is_relative_to(self.root) for it in _walk(top)}
        self._project = self._copy_small_files()
        self._outside: set[str] = set()
        self._used: set[Path] = set()
        self._jobs_seen = 0

    def _copy_small_files(self) -> Path:
        """The project: they are copied as they are now, with the files that say what to ignore."""
        above = [self.root, *self.root.parents]
        top = next((it for it in above if (it / ".git").exists()), self.root)
        (self._copy / ".git").mkdir()
        made = {
            Path(os.path.abspath(it)) for job in self._workflow.dag.jobs for it in _products(job)
        }
        files = [it for it in self._names if it.is_file() and made.isdisjoint([it, *it.parents])]
        between = (it for it in [self._work, *self._work.parents] if it.is_relative_to(top))
        rules = [it / name for it in between for name in _IGNORE_FILES]
        chosen = [it for it in (*rules, *files) if it.name in _IGNORE_FILES and it.is_file()]
        room = _ALL_SMALL
        for file in sorted(files, key=lambda it: (len(it.parts), it.stat().st_size, it)):
            if (size := file.stat().st_size) <= min(_SMALL, room) and len(
                chosen
            ) < _MAX_SMALL_FILES:
                chosen.append(file)
                room -= size
        for file in dict.fromkeys(chosen):
            (to := self._copy / file.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, to)
        (project := self._copy / self.root.relative_to(top)).mkdir(parents=True, exist_ok=True)
        return project

    def clean_up(self) -> None:
        shutil.rmtree(self._copy, ignore_errors=True)

    def _place(self, file: str | Path) -> str | None:
        """Its path below the root, if it has one."""
        path = Path(os.path.abspath(file))
        return str(path.relative_to(self.root)) if path.is_relative_to(self.root) else None

    def _inputs(self, job: Any) -> Iterator[str]:
        made, dag = set(_products(job)), self._workflow.dag
        for member in members(job):
            for file in member.input:
                original = file.flags.get("sourcecache_entry")
                if not file.is_storage and file not in made and os.path.exists(original or file):
                    yield str(original or file)
            # An input function may look into what a checkpoint before it has made.
            if any(map(callable, [*member.rule.input, *member.rule.params])):
                before = dag.bfs(dag._dependencies, *dag.job_dependencies(member))
                outputs = (file for it in before if it.is_checkpoint for file in _local(it.output))
                yield from (it for it in outputs if os.path.exists(it) and it not in made)

    def files(self, job: Any) -> dict[str, Any]:
        """The options of `submit` that send them."""
        places = set()
        for file in {*self._inputs(job), *map(str, self._sources)}:
            if place := self._place(file):
                places.add(place)
            elif file not in self._outside:
                self._outside.add(file)
                self._logger.warning(f"{file} does not travel, so sites must have it at that path")
        outermost = sorted(it for it in places if places.isdisjoint(map(str, Path(it).parents)))
        large = {it for it in outermost if (self.root / it).stat().st_size >= _LARGE}
        small = [it for it in outermost if it not in large]
        return {"project": self._project, "input": small, "data": sorted(large)}

    def orders(self, job: Any) -> dict[str, Any]:
        """What `at_site` is to do."""
        products = [self._place(file) for file in _products(job)]
        if None in products:
            raise WorkflowError(
                f"{job.name} writes outside {self.root}, from where nothing comes home"
            )
        own = {self.root / str(it) for it in products}
        others = (it for it in self._files_of_jobs() if own.isdisjoint([it, *it.parents]))
        return {
            "directory": self._place(self._work),
            "products": products,
            "other_files": [it for it in map(self._place, others) if "/." not in f"/{it}"],
            "values": {key_of(it): describe(it, self.root) for it in members(job)},
        }

    def _files_of_jobs(self) -> Iterator[Path]:
        """The files here that any of the workflow's jobs reads or has made. No other is named."""
        jobs = self._workflow.dag.jobs
        if len(jobs) != self._jobs_seen:
            self._jobs_seen = len(jobs)
            files = (it for job in jobs for it in (*_local(job.input), *_products(job)))
            self._used = {Path(os.path.abspath(it)) for it in files}
        return (it for it in list(self._names) if not self._used.isdisjoint([it, *it.parents]))

    def put_in_place(self, job: Any, fetched: Path) -> None:
        """Takes only what the job has declared."""
        for number, product in enumerate(_products(job)):
            if (source := fetched / str(number)).exists():
                if os.path.isdir(product) and not os.path.islink(product):
                    shutil.rmtree(product)
                Path(product).unlink(missing_ok=True)
                Path(product).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source, product)
                # A site's clock may be behind ours.
                for path in (Path(product), Path(product, ".snakemake_timestamp")):
                    if path.exists():
                        path.touch()
                self._names.update(
                    _walk(Path(product).absolute())
                    if os.path.isdir(product)
                    else [Path(os.path.abspath(product))]
                )

"""Gives a job at its site the values that it has where it was submitted.

A site reads the Snakefile again, among fewer files and in another environment. So a job's
parameters, the order of its inputs, and the Snakefile's variables that its rule uses are sent
along, and replace those found there. This module travels with the job.
"""

import base64
import io
import json
import os
import pickle
import re
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

#: A variable in a text that Snakemake will format.
_FIELD = re.compile(r"\{(\w+)")
#: A text with one of these has another meaning at a site, or is not known yet.
_LOCAL_TEXTS = ("snakemake-runtime-cache", "/source-cache/", "<TBD>")


def key_of(job: Any) -> str:
    return json.dumps([job.rule.name, job.wildcards_dict], sort_keys=True)


class _Pickler(pickle.Pickler):
    """Refuses code and Snakemake's own objects, and marks the paths below the workflow's root."""

    root = ""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, str | PurePath):
            if any(it in str(value) for it in _LOCAL_TEXTS):
                raise pickle.PicklingError
            if type(value) is not str or self.root in value:
                return isinstance(value, PurePath), os.fsencode(str(value))
        elif type(value).__module__.startswith("snakemake") and not isinstance(value, list):
            raise pickle.PicklingError
        return None


class _Unpickler(pickle.Unpickler):
    roots = ("", "")

    def persistent_load(self, marked: Any) -> Any:
        is_path, (old, new) = marked[0], self.roots
        text = re.sub(
            rf"(?<![\w./-]){re.escape(old)}(?![\w.-])", lambda _: new, os.fsdecode(marked[1])
        )
        return Path(text) if is_path else text


def _packed(value: Any, root: Path) -> str | None:
    """None for what a site must make itself."""
    if isinstance(value, ModuleType) or callable(value):
        return None
    pickler = _Pickler(packed := io.BytesIO())
    pickler.root = str(root)
    try:
        pickler.dump(value)
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return None
    return base64.b64encode(packed.getvalue()).decode()


def _unpacked(packed: str | None, own: Any, roots: tuple[str, str]) -> Any:
    """A path below the root moves with that, unless the Snakefile spells it out."""

    def load(new_root: str) -> Any:
        unpickler = _Unpickler(io.BytesIO(base64.b64decode(packed or "")))
        unpickler.roots = (roots[0], new_root)
        return unpickler.load()

    if packed is None:
        return own
    as_sent = load(roots[0])
    return as_sent if repr(as_sent) == repr(own) else load(roots[1])


def _variables(rule: Any) -> dict[str, Any]:
    """Those of its Snakefile that a rule's code and commands name, also through its functions."""
    scope = rule.run_func.__globals__
    found: dict[str, Any] = {}
    pending = [rule.run_func.__code__]
    while pending:
        code = pending.pop()
        pending += (it for it in code.co_consts if isinstance(it, CodeType))
        fields = (
            name for it in code.co_consts if isinstance(it, str) for name in _FIELD.findall(it)
        )
        for name in {*code.co_names, *fields} & scope.keys() - found.keys():
            found[name] = value = scope[name]
            if isinstance(value, FunctionType) and value.__globals__ is scope:
                pending.append(value.__code__)
    return found


def _inputs(job: Any, root: Path) -> list[str]:
    """Their names, as they are wherever the job is."""

    def name(file: Any) -> str:
        if file.is_storage:
            return str(file.storage_object.query)
        if file.flags.get("sourcecache_entry"):
            return os.path.basename(str(file))
        return str(file).removeprefix(f"{root}/")

    return [name(file) for file in job.input]


def describe(job: Any, root: Path) -> dict[str, Any]:
    variables = {name: _packed(value, root) for name, value in _variables(job.rule).items()}
    return {
        "root": str(root),
        "inputs": _inputs(job, root),
        "params": [_packed(value, root) for value in job.params],
        "variables": {name: packed for name, packed in variables.items() if packed},
    }


def _replace_items(items: Any, new: list[Any]) -> None:
    items[:] = new
    items._take_names(list(items._get_names()))


def impose(job: Any, described: dict[str, Any], root: Path) -> None:
    from snakemake.exceptions import WorkflowError

    roots = (described["root"], str(root))
    names = [name.removeprefix(f"{roots[0]}/") for name in _inputs(job, root)]
    if sorted(names) != sorted(described["inputs"]) or len(job.params) != len(described["params"]):
        raise WorkflowError(
            f"rule {job.rule.name} has other inputs or parameters at this site than where it was "
            "submitted. Its Snakefile looks at files that have not travelled."
        )
    # A file system lists a directory in an order of its own.
    files = dict(zip(names, job.input, strict=True))
    _replace_items(job.input, [files[name] for name in described["inputs"]])
    pairs = zip(described["params"], job.params, strict=True)
    _replace_items(job.params, [_unpacked(packed, own, roots) for packed, own in pairs])
    scope = job.rule.run_func.__globals__
    for name, packed in described["variables"].items():
        scope[name] = _unpacked(packed, scope.get(name), roots)

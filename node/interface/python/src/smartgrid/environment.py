"""The options that give a task this process's Python and packages."""

import json
import platform
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement

#: Makes a file of requirements get this Python, and not the one in the PATH.
VARIABLES = {"UV_PYTHON": platform.python_version()}


def software(options: Mapping[str, Any], modules: Iterable[str], directory: Path) -> dict[str, Any]:
    """Nothing if the options name their software. An environment travels whole; of any other
    Python, the packages that hold these modules do, by way of a file in the directory."""
    if any(name in options for name in ("pip", "conda", "image")):
        return {}
    if Path(sys.prefix, "conda-meta").is_dir():
        return {"conda": sys.prefix}
    settings = Path(sys.prefix, "pyvenv.cfg")
    if settings.exists() and "site-packages = true" not in settings.read_text().lower():
        return {"pip": sys.prefix}
    return {"pip": _requirements(modules, directory)}


def packages_of(modules: Iterable[str]) -> set[str]:
    """The installed packages that hold these top-level modules."""
    return {name for it in modules for name in _providers().get(it, [])}


def _requirements(modules: Iterable[str], directory: Path) -> Path:
    """A file that pins the packages which hold some modules, and all that they need."""
    wanted = list(map(Requirement, packages_of(modules)))
    pins: dict[str, str] = {}
    seen = set()
    while wanted:
        need = wanted.pop()
        if str(need) in seen or need.name == "smartgrid":
            continue
        seen.add(str(need))
        for found in list(metadata.distributions(name=need.name))[:1]:
            pins[found.name] = _pin(found)
            for other in map(Requirement, found.requires or []):
                extras = [{"extra": extra} for extra in ["", *need.extras]]
                if other.marker is None or any(map(other.marker.evaluate, extras)):
                    wanted.append(other)
    text = "".join(f"{pin}\n" for pin in sorted(pins.values()))
    file = directory / f"requirements-{hash(text):x}.txt"
    if not file.exists():
        file.write_text(text)
    return file


@cache
def _providers() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def _pin(found: metadata.Distribution) -> str:
    origin = json.loads(found.read_text("direct_url.json") or "{}")
    url, repository = origin.get("url", ""), origin.get("vcs_info")
    if repository:
        return f"{found.name} @ {repository['vcs']}+{url}@{repository['commit_id']}"
    if url and (not url.startswith("file:") or Path(url2pathname(urlsplit(url).path)).exists()):
        return f"{found.name} @ {url}"
    return f"{found.name}=={found.version}"

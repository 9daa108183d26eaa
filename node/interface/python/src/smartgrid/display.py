"""How jobs look in a notebook, and while they are waited for."""

import sys
import time
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

_MAX_ROWS = 50
#: A wait shows nothing for this many seconds. In a log it then shows a line this often.
_QUIET, _LOG_INTERVAL = 1.0, 30.0


def _counts(status: Mapping[str, Any]) -> str:
    tasks = status["tasks"].items()
    return ", ".join(f"{count} {state}" for state, count in tasks if count and state != "total")


def job(status: Mapping[str, Any]) -> str:
    tasks = status["tasks"]
    ended = tasks["total"] - tasks["waiting"] - tasks["running"]
    sites = ", ".join(site["name"] for site in status["sites"])
    return (
        f"<div><code>{escape(status['id'])}</code> {escape(status['name'] or '')}: "
        f"<b>{escape(status['state'])}</b><br>"
        f'<progress value="{ended:d}" max="{status["planned"] or tasks["total"]:d}"></progress> '
        f"{escape(_counts(status))}{escape(' at ' + sites) if sites else ''}</div>"
    )


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    shown = rows[:_MAX_ROWS]
    columns = dict.fromkeys(name for row in shown for name in row)

    def line(tag: str, cells: Sequence[Any]) -> str:
        texts = ("" if cell is None else escape(str(cell)) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    body = "".join(line("td", [row.get(name) for name in columns]) for row in shown)
    more = f"<p>and {len(rows) - len(shown)} more</p>" if len(rows) > len(shown) else ""
    return f"<table>{line('th', list(columns))}{body}</table>{more}"


class Progress:
    """A bar in a notebook, one line on a terminal, and a line now and then in a log."""

    def __init__(self, is_shown: bool) -> None:
        self._due = time.monotonic() + _QUIET if is_shown else float("inf")
        self._bar: Any = None
        self._has_open_line = False

    def __enter__(self) -> "Progress":  # noqa: PYI034
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_open_line:
            print(file=sys.stderr)

    def update(self, status: Mapping[str, Any]) -> None:
        if time.monotonic() < self._due:
            return
        line = f"job {status['id']}: {_counts(status)}"
        if "ipykernel" in sys.modules:
            from IPython.display import display

            bundle = {"text/html": job(status), "text/plain": line}
            if self._bar is None:
                self._bar = display(bundle, raw=True, display_id=True)
            else:
                self._bar.update(bundle, raw=True)
        elif sys.stderr.isatty():
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
            self._has_open_line = True
        else:
            print(line, file=sys.stderr, flush=True)
            self._due = time.monotonic() + _LOG_INTERVAL

"""The forms of a pandas DataFrame."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas

from . import results

# A result's data is the frame's first rows: as many as fit both of these, and its first columns.
MAX_VALUES = 100_000
MAX_CHARACTERS = 2 << 20
MAX_COLUMNS = 1000
CUT = "application/vnd.hotcell.cut+json"

# Set in a kernel that is to be forked. It returns None for a frame that it cannot do.
shortcut: Callable[[Any], dict[str, Any] | None] | None = None


def start() -> None:
    # As in a notebook. Zero, the default on a terminal, hides what is past 80 characters.
    if pandas.get_option("display.max_columns") == 0:
        pandas.set_option("display.max_columns", 20)


def represent(frame: Any) -> dict[str, Any]:
    return (shortcut and shortcut(frame)) or represent_any(frame)


def represent_any(frame: Any) -> dict[str, Any]:
    bundle = results.ask(frame)
    rows, columns = frame.shape
    names = distinct(frame.columns[:MAX_COLUMNS])
    head = frame.iloc[: MAX_VALUES // max(len(names), 1), :MAX_COLUMNS]
    data: dict[str, list[object]] = {name: [] for name in names}
    kept, room = 0, MAX_CHARACTERS
    for row in zip(*(column.tolist() for _, column in head.items())):
        values = [plain(value) for value in row]
        room -= sum(len(str(v)) for v in values if isinstance(v, (str, list, dict)))
        if room < 0:
            break
        kept += 1
        for column, value in zip(data.values(), values):
            column.append(value)
    bundle[results.DATA] = data
    if names and (kept, len(names)) != (rows, columns):
        bundle[CUT] = {"rows": rows, "columns": columns}
    return bundle


def plain(value: object) -> object:
    try:
        return results.plain(value, other=str)
    except ValueError:  # It contains itself.
        return str(value)


def distinct(labels: Any) -> list[str]:
    """Names the columns, and numbers those that repeat as read_csv does."""
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for label in labels:
        name = first = label.isoformat() if hasattr(label, "isoformat") else str(label)
        while name in names:
            repeats[first] = repeats.get(first, 0) + 1
            name = f"{first}.{repeats[first]}"
        names[name] = None
    return list(names)

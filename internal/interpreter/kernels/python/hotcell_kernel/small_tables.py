"""Formats a small, plain DataFrame exactly as pandas does, without pandas' formatter.

In a forked kernel each page that is first touched must be copied, and that formatter touches
hundreds. Whatever might come out differently here is left to it.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy
import pandas

from . import results, tables

# The releases that the tests have held this equal to.
VERSIONS = ("1.5.", "2.2.", "3.0.")

# The options that bear on the limits below, at the values for which those are right.
ASSUMED = {
    "max_rows": 60,
    "max_columns": 20,
    "width": 80,
    "precision": 6,
    "max_colwidth": 50,
    "float_format": None,
    "chop_threshold": None,
    "unicode": {"ambiguous_as_wide": False, "east_asian_width": False},
}
MAX_ROWS, MAX_COLUMNS, MAX_WIDTH, MAX_STRING = 60, 20, 76, 40

Frame = pandas.DataFrame


class Formatter:
    def __init__(self) -> None:
        self.options = pandas._config.config._global_config["display"]
        self.expected = copy.deepcopy(self.options)
        self.methods = Frame.__repr__, Frame._repr_html_
        self.preamble = Frame({"a": [1]})._repr_html_().partition("  <thead>")[0]

    def __call__(self, frame: Any) -> dict[str, Any] | None:
        if (
            type(frame) is not Frame
            or self.options != self.expected
            or self.methods != (Frame.__repr__, Frame._repr_html_)
        ):
            return None
        index, labels = frame.index, frame.columns
        if (
            type(index) is not pandas.RangeIndex
            or type(labels) is not pandas.Index
            or index.name is not None
            or labels.name is not None
            or not (0 < len(index) <= MAX_ROWS and 0 < len(labels) <= MAX_COLUMNS)
        ):
            return None
        rows, names = index._range, labels._data.tolist()
        if (
            min(rows) < 0
            or not all(map(is_plain, names))
            or len(set(names)) < len(names)
        ):
            return None

        data = {}
        columns = [["", *map(str, rows)]]
        for position, name in enumerate(names):
            array = frame._get_column_array(position)
            if type(array) is not numpy.ndarray and array.dtype != "str":
                return None
            kind, values = array.dtype.kind, array.tolist()
            cells = format_values(kind, values)
            if cells is None:
                return None
            data[name] = [None if v != v else v for v in values]  # noqa: PLR0124
            columns.append([name if kind == "O" else " " + name, *cells])

        widths = [max(map(len, column)) for column in columns]
        if sum(widths) + len(widths) > MAX_WIDTH:
            return None
        lines = list(zip(*columns))
        return {
            "text/plain": "\n".join([text_line(line, widths) for line in lines]),
            "text/html": self.preamble + html(lines),
            results.DATA: data,
        }


def is_plain(text: object) -> bool:
    """Whether this is a string that needs no escaping, trimming or cutting."""
    return (
        type(text) is str
        and 0 < len(text) <= MAX_STRING
        and text.isprintable()
        and text == text.strip()
        and not ("  " in text or "<" in text or ">" in text or "&" in text)
    )


def format_values(kind: str, values: list[Any]) -> list[str] | None:
    if kind in "iu":
        return [f"{value: d}" for value in values]
    if kind == "b" or (kind == "O" and all(map(is_plain, values))):
        return [f" {value}" for value in values]
    if kind != "f":
        return None
    cells = []
    spare = 5  # The zeros with which every number ends, short of its first decimal.
    for value in values:
        if (
            type(value) is not float
            or (value and abs(value) < 1e-4)
            or abs(value) >= 1e6
        ):
            return None  # It may call for exponents.
        cell = f"{value: .6f}"
        cells.append(cell)
        if cell != " nan":
            spare = min(spare, len(cell) - len(cell.rstrip("0")))
    return ["NaN" if cell == " nan" else cell[: len(cell) - spare] for cell in cells]


def text_line(cells: tuple[str, ...], widths: list[int]) -> str:
    values = map(str.rjust, cells[1:], widths[1:])
    return " ".join([cells[0].ljust(widths[0]), *values])


def html(lines: list[tuple[str, ...]]) -> str:
    parts = ['  <thead>\n    <tr style="text-align: right;">']
    parts += [f"      <th>{name.strip()}</th>" for name in lines[0]]
    parts.append("    </tr>\n  </thead>\n  <tbody>")
    for line in lines[1:]:
        parts.append(f"    <tr>\n      <th>{line[0]}</th>")
        parts += [f"      <td>{cell.strip()}</td>" for cell in line[1:]]
        parts.append("    </tr>")
    parts.append("  </tbody>\n</table>\n</div>")
    return "\n".join(parts)


def start() -> None:
    """Takes over, if this pandas with these options agrees on a sample."""
    if not pandas.__version__.startswith(VERSIONS):
        return
    formatter = Formatter()
    if any(formatter.options.get(name) != value for name, value in ASSUMED.items()):
        return
    sample = Frame(
        {
            "n": [1, -20],
            "ratio": [0.25, None],
            "a word": ["é", "b"],
            "is": [True, False],
        }
    )
    if formatter(sample) == {
        "text/plain": repr(sample),
        **tables.represent_any(sample),
    }:
        tables.shortcut = formatter

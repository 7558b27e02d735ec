"""A cell that holds the shortcut for small DataFrames equal to pandas, on seeded frames."""

from __future__ import annotations

import random
from typing import Any

import pandas
from hotcell_kernel import tables

draw = random.Random(8)
WORDS = ["a", "total", "two words", "é", "日本", "x" * 40, "1", "-", "nan", "'", "1.50"]
ODD: list[Any] = ["", " a", "a ", "a  b", "<b>", "&", "a\nb", "\t", "x" * 60, None, 3]


def word() -> Any:
    return draw.choice(ODD if draw.random() < 0.02 else WORDS)


def column(rows: int) -> Any:
    scale, digits = 10 ** draw.randint(-5, 7), draw.randint(0, 8)
    special = [0.0, -0.0, float("nan"), 999999.9999999, 1e-4, float("inf"), 100.0]
    special += [3e-7, 123456789.123456]  # Each calls for exponents.

    def number() -> Any:
        if draw.random() < 0.1:
            return draw.choice(special)
        return round(draw.uniform(-1, 1) * scale, digits)

    choices: list[tuple[Any, str | None]] = [
        (number, "float64"),
        (number, "float64"),
        (number, "float32"),
        (lambda: float("nan"), "float64"),
        (lambda: int(draw.uniform(-1, 1) * scale**2), "int64"),
        (lambda: draw.randrange(256), draw.choice(["uint8", "Int64", "category", "O"])),
        (lambda: draw.random() < 0.5, "bool"),
        (word, None if rows else "O"),
        (word, draw.choice(["O", "O", "string"])),
        (lambda: draw.randrange(9), draw.choice(["int8", "datetime64[ns]"])),
    ]
    value, dtype = draw.choice(choices)
    return pandas.Series([value() for _ in range(rows)], dtype=dtype)


def compare(count: int) -> int:
    """Returns how many of so many frames took the shortcut."""
    assert tables.shortcut, f"there is no shortcut for pandas {pandas.__version__}"
    taken = 0
    for _ in range(count):
        rows = draw.choice([0, 1, 1, 2, 2, 3, 3, 5, 11, 60, 61])
        width = draw.choice([0, 1, 1, 2, 2, 3, 4, 6, 9])
        frame = pandas.DataFrame({word(): column(rows) for _ in range(width)})
        frame = frame.iloc[:: draw.choice([1, 1, 1, 2, -1])]
        if draw.random() < 0.05:
            frame = frame.rename_axis("name", axis=draw.randrange(2))
        quick = tables.shortcut(frame)
        if quick:
            taken += 1
            slow = {"text/plain": repr(frame), **tables.represent_any(frame)}
            assert quick == slow, f"\n{quick}\n{slow}"
    return taken

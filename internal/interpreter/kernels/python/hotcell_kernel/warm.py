"""Does once, ahead of a fork, what each child would otherwise do for itself."""

from __future__ import annotations

import gc
import json
import linecache
import sys

from . import cells, channel, errors, hooks, kernel, process, results  # noqa: F401

# Python specializes a function, writing to its code, during its first calls.
ROUNDS = 12

TABLES = """
import io
import pandas as pd
frame = pd.DataFrame({'a': [1, 2, 3]})
mixed = pd.DataFrame({'a': [1, 2], 'b': [0.5, None], 'c': ['x', 'y']})
read = pd.read_csv(io.StringIO('k,v\\nx,1.5\\ny,2\\n'))
values = [frame, mixed, read.describe(), read.groupby('k').sum(), read.v, {'a': [1]}]
"""

FIGURE = """
import matplotlib.pyplot as plt
figure, plot = plt.subplots()
plot.plot([1, 2], label='a')
plot.set_title('a')
values = [figure]
"""


def prepare() -> None:
    hooks.install()
    if "matplotlib.pyplot" in sys.modules:
        rehearse(FIGURE)
        close_fonts()
    if "pandas" in sys.modules:
        from . import small_tables

        small_tables.start()
    for _ in range(ROUNDS):
        rehearse(TABLES if "pandas" in sys.modules else "values = [1, 'a', [1.5]]")
    if hooks.shell:
        hooks.shell.transform_cell("!true")
    gc.collect()
    # malloc puts off sorting what has been freed until it is asked for something large. Left to
    # a child, that would copy hundreds of pages.
    for _ in range(ROUNDS):
        bytearray(100_000)


def rehearse(source: str) -> None:
    """Takes the path of a cell and its results, with no host to hear of it."""
    name = "<rehearsal>"
    namespace: dict[str, list[object]] = {}
    tree, _ = cells.parse(json.loads(json.dumps(source)), name)
    exec(cells.build(tree, name, "exec"), namespace)  # noqa: S102
    for value in namespace["values"]:
        channel.encode(results.message(results.represent(value), True))
    del linecache.cache[name]


def close_fonts() -> None:
    """Drops the fonts that drawing opened: children would share each file's offset."""
    sys.modules["matplotlib.pyplot"].close("all")
    sys.modules["matplotlib.font_manager"]._get_font.cache_clear()

"""Compares a forked kernel's first DataFrame with a bare fork's, and prints the medians as JSON.

Usage: measure.py ROUNDS, with the kernel on stdin.
"""

import gc
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

CELL = "import pandas as pd; pd.DataFrame({'a': [1, 2, 3]})"
GREETING = {"mark": "0" * 32, "dir": "/", "environ": ["HOME=/nowhere", "PATH=/usr/bin"]}
DONE = b'{"type":"done"}\n'

kernel: dict[str, Any] = {"__name__": "kernel"}
exec(sys.stdin.read(), kernel)  # noqa: S102
for name in ("pandas", "matplotlib.pyplot"):
    importlib.import_module(name)
kernel["prepare"]()
gc.freeze()


def lines(*requests: object) -> bytes:
    return "".join(json.dumps(request) + "\n" for request in requests).encode()


FIRST = lines(GREETING, {"count": 1, "code": CELL})
SECOND = lines({"count": 2, "code": "import gc; gc.collect();"})


def bare(cell: str) -> Callable[[], None]:
    def serve() -> None:
        os.read(0, len(FIRST))
        exec(cell, {})  # noqa: S102
        os.write(1, DONE)
        os.read(0, len(SECOND))
        gc.collect()
        os.write(1, DONE)
        os.read(0, 1)

    return serve


def measure(serve: Callable[[], None]) -> tuple[float, float]:
    """Returns the milliseconds from the fork to the result, and then the private MiB."""
    (stdin, requests), (replies, stdout) = os.pipe(), os.pipe()
    stderr = os.open(os.devnull, os.O_WRONLY)

    def ask(request: bytes) -> None:
        os.write(requests, request)
        while not (os.read(replies, 1 << 16) or sys.exit("it ended")).endswith(DONE):
            pass

    began = time.perf_counter()
    pid = os.fork()
    if pid == 0:
        for fd, pipe in enumerate((stdin, stdout, stderr)):
            os.dup2(pipe, fd)
        os.close(requests)
        serve()
        os._exit(0)
    for fd in (stdin, stdout, stderr):
        os.close(fd)
    ask(FIRST)
    took = time.perf_counter() - began
    ask(SECOND)
    with open(f"/proc/{pid}/smaps_rollup") as rollup:
        private = next(line for line in rollup if line.startswith("Private_Dirty:"))
    os.close(requests)
    os.close(replies)
    os.waitpid(pid, 0)
    return took * 1000, int(private.split()[1]) / 1024


ways = {
    "kernel": kernel["serve"],
    "bare": bare(CELL),
    "bare-repr": bare(CELL + ".__repr__()"),
}
rounds = [{way: measure(ways[way]) for way in ways} for _ in range(int(sys.argv[1]))]
medians = {
    f"{way}-{unit}": statistics.median(each[way][at] for each in rounds)
    for way in ways
    for at, unit in enumerate(("ms", "MiB"))
}
print(json.dumps(medians))

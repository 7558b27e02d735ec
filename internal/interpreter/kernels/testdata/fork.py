"""Prepares the kernel, which is on stdin, checks what that left, and serves from a fork.

Usage: fork.py LENGTH_OF_THE_KERNEL [MODULE...]
"""

import gc
import importlib
import os
import signal
import sys
from typing import Any


def holdings() -> dict[str, object]:
    with open("/proc/self/maps") as maps:
        shared = [line for line in maps if line.split()[1].endswith("s")]
    return {
        "descriptors": os.listdir("/proc/self/fd"),
        "threads": os.listdir("/proc/self/task"),
        "shared mappings": shared,
        "files in the home": os.listdir(os.environ["HOME"]),
    }


source = b""
while len(source) < int(sys.argv[1]):
    source += os.read(0, int(sys.argv[1]) - len(source))
kernel: dict[str, Any] = {"__name__": "kernel"}
exec(source, kernel)  # noqa: S102
for name in sys.argv[2:]:
    importlib.import_module(name)

gc.collect()
before = holdings()
kernel["prepare"]()
if holdings() != before:
    sys.exit(f"prepare turned {before} into {holdings()}")
gc.freeze()

signal.signal(signal.SIGINT, signal.SIG_IGN)
if os.fork() == 0:
    kernel["serve"]()
os.wait()

"""For each line of its input, forks a child that runs a cell and prints the result."""

import gc
import json
import os
import signal
import sys


def run(cell: str) -> str:
    statements, _, last = cell.rpartition("\n")
    names: dict[str, object] = {}
    exec(statements, names)  # noqa: S102
    frame = eval(last, names)
    return json.dumps([repr(frame), frame._repr_html_(), frame.to_dict("list")])


run(sys.argv[1])
gc.collect()
gc.freeze()
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in sys.stdin:
    if os.fork() == 0:
        print(run(sys.argv[1]), flush=True)
        os._exit(0)

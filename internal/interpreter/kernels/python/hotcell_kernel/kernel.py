"""The loop that serves the host's requests."""

from __future__ import annotations

import builtins
import json
import os
import sys

from . import cells, channel, hooks, process, results
from .channel import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


def serve() -> NoReturn:
    host.take_interrupts()
    with open(process.take_requests(), "rb") as requests:
        greeting = requests.readline()
        if greeting:
            greet(json.loads(greeting.decode()))
            for line in requests:
                request = json.loads(line.decode())
                (renew if "renew" in request else run)(request)
    # Not sys.exit, which would wait for the cells' threads.
    channel.flush()
    os._exit(0)


def greet(greeting: dict[str, Any]) -> None:
    host.open(greeting["mark"])
    process.open_streams()
    process.replace_environment(greeting.get("environ", []))
    try:
        os.chdir(greeting.get("dir", "."))
    except OSError as error:
        print(f"cannot enter {error.filename}: {error.strerror}", file=sys.stderr)
        os._exit(1)
    process.set_import_path()
    sys.argv = [""]
    cells.become_main()
    vars(builtins)["display"] = results.display
    hooks.install()
    hooks.enter_sandbox()
    host.send({"type": "ready"})


def renew(request: dict[str, Any]) -> None:
    from . import renewal

    renewal.renew(request)


def run(cell: dict[str, Any]) -> None:
    env = cell.get("env", {})
    before = {name: os.environ.get(name) for name in env}
    if cell["count"] > 1:
        process.forget_listings()
    failure = host.attempt(cells.run, cell["code"], cell["count"], env)
    if host.forked():
        leave(failure)
    late = host.attempt(hooks.end_cell, isinstance(failure, KeyboardInterrupt))
    if failure is None:
        failure = late
    # The cell may have set a handler of its own, which must not run between cells.
    host.take_interrupts()
    process.mend_streams()
    if failure is not None:
        host.send(describe(failure))
    try:
        process.set_variables(before)
    except (OSError, ValueError):  # A name that could not be set, as the cell was told.
        pass
    host.done()


def describe(failure: BaseException) -> dict[str, object]:
    try:
        from . import errors
    except Exception:  # noqa: BLE001 (the cell may have used up the descriptors)
        name, value = type(failure).__name__, str(failure)
        return {"type": "error", "name": name, "value": value, "traceback": ""}
    return errors.describe(failure)


def leave(failure: BaseException | None) -> NoReturn:
    """Ends a process that a cell forked, as the end of a script would."""
    status = 0
    try:
        if isinstance(failure, SystemExit):
            if isinstance(failure.code, int):
                status = failure.code & 0xFF
            elif failure.code is not None:
                status = 1
                print(failure.code, file=sys.stderr)
        elif failure is not None:
            status = 1
            print(describe(failure)["traceback"], file=sys.stderr)
        channel.flush()
    finally:
        os._exit(status)

"""Describes what a cell raised."""

from __future__ import annotations

import errno
import linecache
import os
import traceback

from .channel import ON_WASI
from .results import shorten

# Frames in these only carry a cell's code, or a magic's, to the interpreter.
MACHINERY = ("<hotcell>/", "<decorator-gen-", "/IPython/core/")
ASYNCIO = f"{os.path.dirname(os.__file__)}/asyncio/"
SELECTORS = f"{os.path.dirname(os.__file__)}/selectors.py"

BEYOND_WASI = (
    "the wasm tier has no subprocesses, threads or sockets: "
    "use the container or gvisor tier"
)


def is_beyond_wasi(error: BaseException) -> bool:
    if isinstance(error, OSError):
        # urllib wraps the error that it meets.
        cause = getattr(error, "reason", error)
        return getattr(cause, "errno", None) in (errno.ENOTSUP, errno.ENOSYS)
    if isinstance(error, AttributeError):
        owner = getattr(getattr(error, "obj", None), "__name__", None)
        return owner in ("os", "socket", "_socket")
    return type(error) is RuntimeError and error.args == ("can't start new thread",)


def describe(error: BaseException) -> dict[str, object]:
    name = type(error).__name__
    try:
        value = str(error)
    except BaseException:  # noqa: BLE001
        value = "(the exception's __str__ failed)"
    try:
        trace = format_traceback(error)
    except BaseException:  # noqa: BLE001 (out of memory, or an exception that misbehaves)
        trace = f"{name}: {value}"
    if ON_WASI and is_beyond_wasi(error):
        value, trace = f"{value}: {BEYOND_WASI}", f"{trace}\n{BEYOND_WASI}"
    return {
        "type": "error",
        "name": name,
        "value": shorten(value),
        "traceback": shorten(trace),
    }


def format_traceback(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.text is None and error.lineno:
        # The compiler, unlike the parser, looks for the line in a file.
        error.text = linecache.getline(error.filename or "", error.lineno) or None
    report = traceback.TracebackException.from_exception(error)
    parts = [report]
    while parts:
        part = parts.pop()
        frames = [f for f in part.stack if not any(m in f.filename for m in MACHINERY)]
        while frames and frames[0].filename.startswith((ASYNCIO, SELECTORS)):
            del frames[0]
        part.stack[:] = frames
        parts += filter(None, (part.__cause__, part.__context__))
        parts += getattr(part, "exceptions", None) or ()
    return "".join(report.format()).rstrip("\n")

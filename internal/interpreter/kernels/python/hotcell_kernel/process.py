"""The process as a cell finds it: its streams, its environment and its import path."""

from __future__ import annotations

import builtins
import os
import site
import sys
import time
from importlib import machinery

from . import channel

builtin_input = builtins.input


def refuse_input(prompt: object = "") -> str:
    if sys.stdin is sys.__stdin__:
        raise EOFError(
            "input() has nothing to read, since a cell has no stdin: "
            "put the value in the code, a file or an environment variable"
        )
    return builtin_input(prompt)


def take_requests() -> int:
    """Moves the host's requests out of the reach of cells and their children."""
    if channel.ON_WASI:
        return 0
    requests = os.dup(0)
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    return requests


def open_stream(name: str, fd: int) -> None:
    # Whole lines, as on a terminal: unbuffered, print would send its newline apart.
    mode = "w" if fd else "r"
    if channel.ON_WASI and not fd:  # That descriptor still has the requests.
        fd = os.open(os.devnull, os.O_RDONLY)
    stream = open(fd, mode, 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


def open_streams() -> None:
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        open_stream(name, fd)
    builtins.input = refuse_input
    if not channel.ON_WASI:
        # Or the child would print the unfinished line again.
        os.register_at_fork(before=channel.flush)


def mend_streams() -> None:
    """Opens again what a cell has closed. A stream that it replaced stays replaced."""
    copies = () if channel.ON_WASI else ((1, channel.host.out), (2, channel.host.err))
    for fd, copy in copies:
        try:
            os.set_blocking(fd, True)
        except OSError:
            os.dup2(copy, fd)
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, name, None)
        try:
            if stream is None or getattr(stream, "closed", False):
                open_stream(name, fd)
        except ValueError:  # It was detached from its buffer.
            open_stream(name, fd)


def read_time_zone() -> None:
    if not channel.ON_WASI:
        time.tzset()


def set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in values:
        read_time_zone()


def replace_environment(entries: list[str]) -> None:
    wanted = {}
    for entry in entries:
        name, _, value = os.fsencode(entry).partition(b"=")
        if name:
            wanted[name] = value
    for name in list(os.environb):
        if name not in wanted:
            del os.environb[name]
    for name, value in wanted.items():
        os.environb[name] = value
    read_time_zone()
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["tempdir"] = None


def set_import_path() -> None:
    """Gives sys.path what depends on the sandbox, which a forked kernel did not start in."""
    stale = site.USER_SITE
    path = [entry for entry in sys.path if entry != stale]
    extra = os.environ.get("PYTHONPATH")
    if extra:
        entries = map(os.path.abspath, extra.split(":"))
        path[:0] = [entry for entry in entries if entry not in path]
    for entry in path:
        # The parent found no such folder, but the sandbox may have it.
        if sys.path_importer_cache.get(entry, True) is None:
            del sys.path_importer_cache[entry]
    # As in IPython, the working directory can hide a package but not the standard library.
    at = len(path)
    while at and "/lib-dynload" not in path[at - 1]:
        at -= 1
    at = at or len(path)
    sys.path[:] = [*path[:at], "", *path[at:]]
    if site.ENABLE_USER_SITE and not os.environ.get("PYTHONNOUSERSITE"):
        add_user_site(at + 1)


def add_user_site(at: int) -> None:
    site.USER_BASE = site.USER_SITE = None
    folder = site.getusersitepackages()
    sys.path.insert(at, folder)
    # Python would remember that the folder is missing, and not see what pip puts there.
    sys.path_importer_cache[folder] = machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    if os.access(folder, os.F_OK):
        site.addsitedir(folder)


def forget_listings() -> None:
    """Is importlib.invalidate_caches, without its import of importlib.metadata."""
    for entry, finder in list(sys.path_importer_cache.items()):
        if finder is None:
            sys.path_importer_cache.pop(entry, None)
        elif isinstance(finder, machinery.FileFinder):
            finder.invalidate_caches()

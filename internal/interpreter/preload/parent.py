"""Imports modules once, and then forks into each sandbox that the host hands it.

It never runs a cell. The host's messages come on descriptor 3, and none on any other.
"""

from __future__ import annotations

import binascii
import ctypes
import gc
import importlib
import json
import os
import socket
import struct
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

CONTROL, FIRST_PASSED, MOST_PASSED = 3, 4, 32
MAX_LISTING = 1 << 20
STEP, WORD, REPLY = struct.Struct("8l"), struct.Struct("l"), struct.Struct("3l")
CLONE_VM, CLONE_VFORK, SIGCHLD, PR_SET_DUMPABLE, AT_RANDOM = 0x100, 0x4000, 17, 4, 25
MADV_COLLAPSE, HUGE = 25, 2 << 20

# PyDLL keeps the interpreter's lock through a call, so no other thread sees the go-between.
libc = ctypes.PyDLL(None, use_errno=True)
libc.syscall.argtypes, libc.syscall.restype = [ctypes.c_long] * 7, ctypes.c_long
libc.prctl.argtypes = [ctypes.c_ulong] * 5
libc.madvise.argtypes = [ctypes.c_ulong] * 3
libc.getauxval.argtypes, libc.getauxval.restype = [ctypes.c_ulong], ctypes.c_ulong
libc.clone.argtypes = [ctypes.c_void_p, ctypes.c_ulong, ctypes.c_int, ctypes.c_void_p]


class Parent:
    def __init__(self, renew: Callable[[], None], serve: Callable[[], None]) -> None:
        self.renew, self.serve = renew, serve
        self.control = socket.socket(fileno=CONTROL)
        self.listing = ctypes.create_string_buffer(MAX_LISTING)
        self.entry = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(self.go_between)
        # Further down the main thread's own, which is where Python expects its stack to be.
        self.stack = (libc.getauxval(AT_RANDOM) - (256 << 10)) & ~0xFFF
        self.steps: list[tuple[int, ...]] = []
        # The new process's id, or else the step that failed and its errno.
        self.outcome = (0, 0, 0)

    def run(self) -> NoReturn:
        folders = [entry for entry in sys.path if os.path.isdir(entry)]
        installed = [os.stat(folder).st_mtime_ns for folder in folders]
        room = socket.CMSG_SPACE(4 * MOST_PASSED)
        while True:
            size, passed, _, _ = self.control.recvmsg_into([self.listing], room)
            # Once a package has changed, what it imports later may not suit what it has.
            if not size or installed != [os.stat(f).st_mtime_ns for f in folders]:
                os._exit(0)
            fds = list(memoryview(passed[0][2]).cast("i"))
            if fds != list(range(FIRST_PASSED, FIRST_PASSED + len(fds))):
                raise OSError("a module has opened a descriptor")
            end = size - WORD.size
            start = end - STEP.size * WORD.unpack_from(self.listing, end)[0]
            self.steps = list(STEP.iter_unpack(memoryview(self.listing)[start:end]))
            if self.replay(0, 1):
                self.fork()
            self.control.send(REPLY.pack(*self.outcome))
            os.closerange(FIRST_PASSED, FIRST_PASSED + len(fds))

    def replay(self, first: int, end: int) -> bool:
        call = libc.syscall
        for index in range(first, end):
            step = self.steps[index]
            if call(*step[:7]) < 0 and ctypes.get_errno() != step[7]:
                self.outcome = (0, index, ctypes.get_errno())
                return False
        return True

    def fork(self) -> None:
        """Forks by way of a process that ends at once, which leaves the child to the agent.

        As in posix_spawn, the go-between borrows our memory while we wait, so it costs no copy.
        """
        self.outcome = (0, -1, 0)
        pid = libc.clone(self.entry, self.stack, CLONE_VM | CLONE_VFORK | SIGCHLD, None)
        if pid < 0:
            self.outcome = (0, -1, ctypes.get_errno())
        elif os.waitpid(pid, 0)[1] != 0:
            os._exit(
                1
            )  # It was killed, and may have left the interpreter in any state.

    def go_between(self, _: object) -> int:
        if self.replay(1, len(self.steps)):
            try:
                self.outcome = (os.fork() or self.begin(), 0, 0)
            except OSError as error:
                self.outcome = (0, -1, error.errno or 0)
        return 0

    def begin(self) -> NoReturn:
        """Is the child's start. Its memory is its own at last."""
        try:
            self.control.detach()
            os.setsid()
            libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
            self.renew()
            self.serve()
        except BaseException:  # noqa: BLE001 (it must never return into the parent's code)
            sys.excepthook(*sys.exc_info())
        os._exit(1)


def execute() -> None:
    """Stands in for the kernel, and hands all that the child has to one command."""
    line = b""
    while not line.endswith(b"\n"):
        line += os.read(0, 1) or os._exit(1)
    command = json.loads(line)
    with open("/proc/self/status") as status:
        held = dict(entry.partition(":\t")[::2] for entry in status)
    # The exec would drop these, and so hide them.
    if int(held["CapPrm"], 16) & ~(0 if os.getuid() else int(held["CapBnd"], 16)):
        raise OSError(f"the fork has left capabilities: {held['CapPrm']}")
    for name in os.listdir("/proc/self/fd"):
        if os.path.lexists(f"/proc/self/fd/{name}"):
            os.set_inheritable(int(name), True)
    os.chdir(command["dir"])
    for number in (13, 25):  # Python ignores SIGPIPE and SIGXFSZ.
        libc.signal(number, None)
    argv = [binascii.a2b_base64(word) for word in command["argv"]]
    environ = dict(
        binascii.a2b_base64(entry).split(b"=", 1) for entry in command["env"]
    )
    os.execvpe(argv[0], argv, environ)


def load(names: list[str]) -> tuple[dict[str, str], list[str]]:
    """Returns the version of each module that there is, and the names of the rest."""
    versions, missing = {}, []
    for name in names:
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            missing.append(name)
        else:
            versions[name] = str(getattr(module, "__version__", ""))
    # It is what people mean, and most of the time.
    if "matplotlib" in versions:
        importlib.import_module("matplotlib.pyplot")
    return versions, missing


def check_nothing_is_shared() -> None:
    """Refuses what would join one child to another, or would not survive a fork."""
    for name in os.listdir("/proc/self/fd"):
        path = f"/proc/self/fd/{name}"
        if int(name) > CONTROL and os.path.lexists(path):
            raise OSError(f"an import has left {os.readlink(path)} open")
    with open("/proc/self/smaps") as maps:
        if any(line.startswith("VmFlags:") and " sh " in line for line in maps):
            raise OSError("an import has mapped shared memory")
    if threading.active_count() > 1:
        raise OSError("an import has left a thread running")
    if sum(name.isdigit() for name in os.listdir("/proc")) > 2:  # This and the agent.
        raise OSError("an import has left a process running")


def line_up_arenas() -> list[bytes]:
    """Has Python map 32 MiB of arenas in one stretch, and keep each while the result lives.

    Mapped as needed, they would lie between libraries, in pieces too small for huge pages.
    """
    return [bytes(470) for _ in range(1 << 16)][::256]


def use_huge_pages() -> None:
    """Makes a fork and an exit cheaper, where the kernel can. A child still copies small pages."""
    with open("/proc/self/maps") as maps:
        regions = [line.split() for line in maps]
    for span, rights, _, _, _, *name in regions:
        if rights == "rw-p" and name in ([], ["[heap]"]):
            start, end = (int(address, 16) for address in span.split("-"))
            # One at a time, since it stops at the first that is empty.
            for page in range(-start % HUGE + start, end - HUGE + 1, HUGE):
                libc.madvise(page, HUGE, MADV_COLLAPSE)


def module(name: str, source: str) -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": name}
    exec(compile(source, f"<hotcell>/{name}.py", "exec", dont_inherit=True), names)  # noqa: S102
    return names


def main(text: str) -> NoReturn:
    settings = json.loads(text)
    kernel = module("kernel", settings["kernel"])
    arenas = line_up_arenas()
    versions, missing = load(settings["modules"])
    kernel["prepare"]()
    del arenas
    renew = module("seeds", settings["seeds"])["renewal"]()
    parent = Parent(renew, execute if settings["execute"] else kernel["serve"])
    sys.stdout.flush()
    sys.stderr.flush()
    # Libraries end their pools of threads, and close their files, at the first fork.
    os.waitpid(os.fork() or os._exit(0), 0)
    # A child's collections would otherwise write to every object, and so copy every page.
    gc.collect()
    check_nothing_is_shared()
    gc.freeze()
    use_huge_pages()
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    ready = {
        "address": ctypes.addressof(parent.listing),
        "python": sys.version.split()[0],
        "modules": versions,
        "missing": missing,
    }
    parent.control.send(json.dumps(ready).encode())
    parent.run()

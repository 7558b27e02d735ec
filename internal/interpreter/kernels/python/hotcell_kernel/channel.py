"""Frames to the host, and the interrupts that must not tear them."""

from __future__ import annotations

import _signal  # The signal module wraps each call in enums, at a cost to every cell.
import _thread
import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

PIPE_BUF = 4096

# There a process has no children, no signals and no way to copy a descriptor.
ON_WASI = sys.platform == "wasi"

encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


class Channel:
    """Writes to copies of stdout and stderr, so a cell may do as it likes with its own."""

    def __init__(self) -> None:
        self.mark = b""
        self.out = self.err = self.pid = self.main_thread = -1
        self.lock = _thread.RLock()
        # An interrupt is dropped unless a cell is running, and put off during a frame.
        self.running = self.writing = self.put_off = False

    def open(self, mark: str) -> None:
        self.mark = b"\x1e" + mark.encode()
        self.out, self.err = (1, 2) if ON_WASI else (os.dup(1), os.dup(2))
        self.pid, self.main_thread = os.getpid(), _thread.get_ident()

    def forked(self) -> bool:
        """Whether this is a process that a cell forked, and not the kernel."""
        return os.getpid() != self.pid

    def take_interrupts(self) -> None:
        _signal.signal(_signal.SIGINT, self.interrupt)

    def interrupt(self, number: int, frame: FrameType | None) -> None:
        if self.writing:
            self.put_off = True
            return
        # A second signal can interrupt this very handler.
        while frame and frame.f_code is Channel.interrupt.__code__:
            frame = frame.f_back
        # Raised in attempt's own lines, it could land outside the try.
        if self.running and frame and frame.f_code is not Channel.attempt.__code__:
            raise KeyboardInterrupt

    def attempt(
        self, step: Callable[..., object], *arguments: object
    ) -> BaseException | None:
        """Runs a step that may be interrupted, and returns what it raised."""
        try:
            self.running = True
            step(*arguments)
        except BaseException as failure:  # noqa: BLE001
            return failure
        finally:
            self.running = False
        return None

    def send(self, message: dict[str, object]) -> None:
        text = encode(message).encode()
        flush()
        main = _thread.get_ident() == self.main_thread
        with self.lock:
            self.writing, self.put_off = main, False
            try:
                self.write(text)
            finally:
                self.writing = False
        if main and self.put_off and self.running:
            raise KeyboardInterrupt

    def write(self, text: bytes) -> None:
        room = PIPE_BUF - len(self.mark) - len(b"+\n")
        if len(text) <= room:
            write(self.out, self.mark + text + b"\n")
            return
        for start in range(0, len(text), room):
            kind = b"+" if start + room < len(text) else b"="
            write(self.out, self.mark + kind + text[start : start + room] + b"\n")

    def done(self) -> None:
        flush()
        frame = self.mark + b'{"type":"done"}\n'
        with self.lock:
            write(self.err, frame)
            write(self.out, frame)


def write(fd: int, frame: bytes) -> None:
    while True:
        try:
            os.write(fd, frame)
            return
        except BlockingIOError:
            # The flag is shared with every child, and Node for one sets it.
            os.set_blocking(fd, True)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            stream.flush()  # type: ignore[union-attr]
        except Exception:  # noqa: BLE001, S110 (a cell may have put anything there)
            pass


host = Channel()

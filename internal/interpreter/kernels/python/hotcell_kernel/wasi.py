"""An event loop for WASI, where asyncio's own cannot make its pair of sockets."""

from __future__ import annotations

import asyncio
import time


class Sleeper:
    """Stands in for a selector. With no socket and no thread, only time can pass."""

    def select(self, timeout: float | None) -> list[object]:
        if timeout is None:
            raise RuntimeError("the cell awaits what nothing can bring about")
        if timeout:
            time.sleep(timeout)
        return []


class EventLoop(asyncio.BaseEventLoop):
    _selector = Sleeper()

    def _process_events(self, events: list[object]) -> None:
        pass

    def _write_to_self(self) -> None:
        pass

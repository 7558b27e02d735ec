"""Runs the cells that await."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any

# One loop for all cells, so that a task or a connection outlives the cell that made it.
# It runs only while a cell awaits, which leaves the others free to call asyncio.run.
loop = asyncio.new_event_loop()


def finish(cell: Coroutine[Any, Any, object]) -> object:
    global loop
    if loop.is_closed():
        loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    task = loop.create_task(cell)
    try:
        return loop.run_until_complete(task)
    finally:
        # Left alone, an interrupted cell would go on during the next that awaits.
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task], timeout=1))

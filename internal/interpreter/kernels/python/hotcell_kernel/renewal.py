"""Makes a kernel that has been restored from a snapshot a new sandbox's own."""

from __future__ import annotations

import os
import sys

from . import process
from .channel import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def renew(request: dict[str, Any]) -> None:
    if "mark" in request:
        host.mark = b"\x1e" + request["mark"].encode()
    host.attempt(process.set_variables, request.get("env", {}))
    for name in request.get("import", []):
        # One that is missing is the news of the cell that wants it.
        host.attempt(__import__, name)
    if "import" in request:
        from . import warm

        host.attempt(warm.prepare)
    if request.get("reseed"):
        for name in ("random", "numpy.random", "ssl"):
            if name in sys.modules:
                host.attempt(reseed, sys.modules[name])
    host.done()


def reseed(module: Any) -> None:
    if module.__name__ == "ssl":
        module.RAND_add(os.urandom(48), 48.0)
    else:
        module.seed()

"""Does once, ahead of a fork, what each child would otherwise do for itself."""

from __future__ import annotations

from . import errors, hooks, kernel  # noqa: F401


def prepare() -> None:
    hooks.install()

"""Shows a PIL image as a result."""

from __future__ import annotations

import functools
import io
import os
import sys
from typing import Any

from . import results

# A larger image is scaled down to this many pixels a side.
MAX_SIDE = 2048
# A cell that saves more is converting a folder, and not showing its work.
MAX_SAVED = 20

saved = 0


def start(module: Any) -> None:
    write = module.Image.save

    @functools.wraps(write)
    def save(self: Any, fp: object, *arguments: Any, **options: Any) -> None:
        global saved
        write(self, fp, *arguments, **options)
        # savefig comes through here too, and its figure is shown in its own right.
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        to_path = isinstance(fp, (str, bytes, os.PathLike))
        if to_path and caller not in ("PIL", "matplotlib") and saved < MAX_SAVED:
            saved += 1
            results.show(self)

    @functools.wraps(module.Image.show)
    def show(self: Any, title: str | None = None) -> None:
        results.show(self)

    module.Image.save, module.Image.show = save, show


def end_cell(interrupted: bool) -> None:
    global saved
    saved = 0


def represent(image: Any) -> dict[str, Any]:
    png = io.BytesIO()
    try:
        if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA"):
            image = image.convert("RGB")
        if max(image.size) > MAX_SIDE:
            image = image.copy()
            image.thumbnail((MAX_SIDE, MAX_SIDE))
        image.save(png, "PNG")
    except (OSError, ValueError, SystemError) as error:
        print(f"the image cannot be shown: {error}", file=sys.stderr)
        return {}
    return {"image/png": png.getvalue()}

"""The matplotlib backend, which shows a figure as a result."""

from __future__ import annotations

import functools
import io
import sys
import weakref
from typing import Any

from matplotlib import _pylab_helpers, axes, backend_bases
from matplotlib.backends import backend_agg

from . import results

# Unless it has changed since, a figure that the cell has shown is not shown again at its end.
shown: weakref.WeakSet[Any] = weakref.WeakSet()


class FigureManager(backend_bases.FigureManagerBase):  # type: ignore[misc]
    def show(self) -> None:
        results.show(self.canvas.figure)


class FigureCanvas(backend_agg.FigureCanvasAgg):  # type: ignore[misc]
    manager_class = FigureManager


def show(*, block: bool | None = None) -> None:
    """Is pyplot.show: shows the open figures and closes them, as a notebook does."""
    try:
        for manager in sorted(_pylab_helpers.Gcf.figs.values(), key=lambda m: m.num):
            figure = manager.canvas.figure
            blank = len(figure.get_children()) == 1  # Its background.
            if not blank and (figure.stale or figure not in shown):
                results.show(figure)
    finally:
        _pylab_helpers.Gcf.destroy_all()


def end_cell(interrupted: bool) -> None:
    if not _pylab_helpers.Gcf.figs:
        return
    if interrupted:
        _pylab_helpers.Gcf.destroy_all()
    else:
        show()


def represent(figure: Any) -> dict[str, Any]:
    from . import charts

    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight")
    bundle: dict[str, Any] = {"image/png": png.getvalue()}
    try:
        bundle[results.CHART] = results.plain(charts.describe(figure))
    except Exception as error:  # noqa: BLE001 (the picture matters more)
        print(f"the figure's chart data is left out: {error!r}", file=sys.stderr)
    figure.stale = False
    shown.add(figure)
    return bundle


def record_boxes() -> None:
    """Has each box plot keep its statistics. Once drawn, it is only so many lines."""
    draw = axes.Axes.bxp

    @functools.wraps(draw)
    def bxp(self: Any, bxpstats: Any, *arguments: Any, **options: Any) -> Any:
        artists = draw(self, bxpstats, *arguments, **options)
        for statistics, median in zip(bxpstats, artists["medians"]):
            median.hotcell_box = statistics
        return artists

    axes.Axes.bxp = bxp

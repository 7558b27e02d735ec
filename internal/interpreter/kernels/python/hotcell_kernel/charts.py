"""Reads the data back out of a matplotlib figure that has been drawn."""

from __future__ import annotations

import bisect
import re
from typing import Any

import numpy
from matplotlib import collections, container, dates, patches

# A subplot with more points or bars than this is of the type "unknown".
MAX_POINTS = 20_000

Chart = dict[str, Any]


def describe(figure: Any) -> Chart:
    title = figure._suptitle.get_text() if figure._suptitle else None
    plots = [
        p for p in figure.axes if p.get_visible() and p.get_label() != "<colorbar>"
    ]
    if len(plots) > 1:
        elements = [describe_plot(plot) for plot in plots]
        return {"type": "superchart", "title": title, "elements": elements}
    chart = describe_plot(plots[0]) if plots else unknown()
    return {**chart, "title": chart["title"] or title}


def unknown() -> Chart:
    return {"type": "unknown", "title": None, "elements": []}


def describe_plot(plot: Any) -> Chart:
    chart = None
    if plot.name == "rectilinear":
        chart = pie(plot) or boxes(plot) or bars(plot) or points(plot)
    title = plot.get_title() or plot.get_title("left") or plot.get_title("right")
    return {**(chart or unknown()), "title": title or None}


class Axis:
    """Turns places along an axis back into the dates or categories that were plotted."""

    def __init__(self, axis: Any) -> None:
        self.axis = axis
        self.ticks = [float(tick) for tick in axis.get_majorticklocs()]
        self.tick_labels = axis.get_major_formatter().format_ticks(self.ticks)
        # The attribute became a method in matplotlib 3.10.
        getter = getattr(axis, "get_converter", None)
        self.converter = type(getter() if getter else axis.converter).__name__
        self.scale = axis.get_scale()
        self.categories = {}
        if "Date" in self.converter or self.converter == "PeriodConverter":
            self.scale = "datetime"
        elif self.converter == "StrCategoryConverter":
            self.scale = "categorical"
            self.categories = {at: name for name, at in axis.units._mapping.items()}
        # Ticks that were put there by name, and not by matplotlib's arithmetic.
        locator = type(axis.get_major_locator()).__name__
        named = locator in ("FixedLocator", "StrCategoryLocator")
        self.names = sorted(zip(self.ticks, self.tick_labels)) if named else []

    def value(self, at: float) -> object:
        if self.scale != "datetime" or not numpy.isfinite(at):
            return self.categories.get(at, at)
        if self.converter == "PeriodConverter":
            import pandas

            period = pandas.Period(ordinal=int(at), freq=self.axis.axes.freq)
            return period.to_timestamp().isoformat()
        return dates.num2date(at).replace(tzinfo=None).isoformat()

    def name(self, at: float) -> str:
        """Names a bar or a box: by the tick of its group if it has one, or else by its place."""
        after = bisect.bisect(self.names, (at, ""))
        for tick, label in sorted(
            self.names[max(after - 1, 0) : after + 1], key=lambda n: abs(n[0] - at)
        ):
            if label and abs(tick - at) <= 0.5:
                return str(label)
        value = self.value(at)
        return value if isinstance(value, str) else f"{round(at, 12):.12g}"

    def fields(self, prefix: str) -> Chart:
        dated = self.scale == "datetime"
        return {
            f"{prefix}_ticks": [self.value(t) for t in self.ticks]
            if dated
            else self.ticks,
            f"{prefix}_tick_labels": self.tick_labels,
            f"{prefix}_scale": self.scale,
        }


def labels(x: Any, y: Any) -> Chart:
    fields = {}
    for prefix, axis in (("x", x), ("y", y)):
        label = axis.get_label_text()
        units = re.findall(r"\(([^()]+)\)|\[([^][]+)\]", label)
        fields[f"{prefix}_label"] = label or None
        fields[f"{prefix}_unit"] = "".join(units[-1]) if units else None
    return fields


def label_of(artist: Any, otherwise: str) -> str:
    # An underscore begins the labels that matplotlib makes up.
    label = str(artist.get_label() or "_")
    return otherwise if label.startswith("_") else label


def pie(plot: Any) -> Chart | None:
    elements = [
        {"label": label_of(w, ""), "angle": abs(w.theta2 - w.theta1), "radius": w.r}
        for w in plot.patches
        if isinstance(w, patches.Wedge)
    ]
    return {"type": "pie", "elements": elements} if elements else None


def boxes(plot: Any) -> Chart | None:
    medians = [line for line in plot.lines if hasattr(line, "hotcell_box")]
    if not medians:
        return None
    ends = medians[0].get_xydata()
    lying = int(ends[0][0] == ends[-1][0])
    across, along = (plot.yaxis, plot.xaxis) if lying else (plot.xaxis, plot.yaxis)
    axis = Axis(across)
    elements = [
        {
            "label": axis.name(median.get_xydata()[:, lying].mean()),
            "min": median.hotcell_box["whislo"],
            "first_quartile": median.hotcell_box["q1"],
            "median": median.hotcell_box["med"],
            "third_quartile": median.hotcell_box["q3"],
            "max": median.hotcell_box["whishi"],
            "outliers": list(median.hotcell_box.get("fliers", ()))[:MAX_POINTS],
        }
        for median in medians
    ]
    return {"type": "box_and_whisker", **labels(across, along), "elements": elements}


def bars(plot: Any) -> Chart | None:
    groups = [c for c in plot.containers if isinstance(c, container.BarContainer)]
    if not 0 < sum(map(len, groups)) <= MAX_POINTS:
        return None
    lying = getattr(groups[0], "orientation", None) == "horizontal"
    across, along = (plot.yaxis, plot.xaxis) if lying else (plot.xaxis, plot.yaxis)
    axis = Axis(across)
    elements = []
    for number, group in enumerate(groups):
        name = label_of(group, f"Group {number}")
        for bar in group:
            if lying:
                at, value = bar.get_y() + bar.get_height() / 2, bar.get_width()
            else:
                at, value = bar.get_x() + bar.get_width() / 2, bar.get_height()
            elements.append({"label": axis.name(at), "group": name, "value": value})
    return {"type": "bar", **labels(across, along), "elements": elements}


def points(plot: Any) -> Chart | None:
    lines: list[tuple[Any, Any]] = []
    marks: list[tuple[Any, Any]] = []
    for line in plot.lines:
        # Rules such as axhline's are not in the data's coordinates.
        if line.get_transform() is plot.transData and len(line.get_xydata()):
            joined = line.get_linestyle() != "None"
            (lines if joined else marks).append((line, line.get_xydata()))
    for dots in plot.collections:
        if isinstance(dots, collections.PathCollection):
            marks.append((dots, numpy.ma.filled(dots.get_offsets(), numpy.nan)))
    kind, word, series = (
        ("line", "Line", lines) if lines else ("scatter", "Group", marks)
    )
    if not 0 < sum(len(places) for _, places in series) <= MAX_POINTS:
        return None
    x, y = Axis(plot.xaxis), Axis(plot.yaxis)
    elements = [
        {
            "label": label_of(artist, f"{word} {number}"),
            "points": [[x.value(a), y.value(b)] for a, b in places.tolist()],
        }
        for number, (artist, places) in enumerate(series)
    ]
    axes = {**labels(plot.xaxis, plot.yaxis), **x.fields("x"), **y.fields("y")}
    return {"type": kind, **axes, "elements": elements}

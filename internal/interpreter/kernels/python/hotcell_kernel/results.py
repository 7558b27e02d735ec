"""Turns a value into a result."""

from __future__ import annotations

import binascii
import json
import sys

from . import hooks
from .channel import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Bundle = dict[str, Any]

# Characters of a result's plain text. A list or a dict with more gives no JSON.
MAX_TEXT = 1 << 20
MAX_DEPTH = 100

# The last two are ours: they let a table and a chart pass through IPython's hands.
DATA = "application/vnd.hotcell.data+json"
CHART = "application/vnd.hotcell.chart+json"
FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "image/svg+xml": "svg",
    "text/latex": "latex",
    "application/javascript": "javascript",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    DATA: "data",
    CHART: "chart",
}
METHODS = {
    mime: f"_repr_{field}_"
    for mime, field in FIELDS.items()
    if field not in ("text", "data", "chart")
}
BINARY = ("png", "jpeg", "pdf")
SIMPLE = (str, int, float, bool, bytes, list, dict, tuple, set)


def display(*values: Any, raw: bool = False, **options: Any) -> Any:
    """Shows each value as a result. With raw, each is a dict from MIME type to content."""
    if options and hooks.ipython():
        import IPython.display

        return IPython.display.display(*values, raw=raw, **options)
    for value in values:
        if raw:
            publish(value)
        else:
            show(value)
    return None


def show(value: object, main: bool = False) -> None:
    if not displays_itself(value):
        publish(represent(value), main)


def displays_itself(value: object) -> bool:
    # The type is asked first, since a DataFrame would look among its columns.
    name = "_ipython_display_"
    method = hasattr(type(value), name) and method_of(value, name)
    if not method or not hooks.ipython():
        return False
    method()
    return True


def publish(bundle: Bundle, main: bool = False) -> None:
    if host.forked():
        # Its pieces could come between the kernel's.
        print(bundle.get("text/plain", ""))
    elif not hooks.captures(bundle):
        host.send(message(bundle, main))


def message(bundle: Bundle, main: bool) -> dict[str, Any]:
    result: dict[str, Any] = {"type": "result", "is_main_result": main}
    for mime, content in bundle.items():
        field = FIELDS.get(mime)
        try:
            if field:
                result[field] = convert(field, content)
            else:
                converted = base64(content) if isinstance(content, bytes) else content
                result.setdefault("extra", {})[str(mime)] = plain(converted)
        except (TypeError, ValueError) as error:
            print(f"the result's {mime} is left out: {error}", file=sys.stderr)
    return result


def convert(field: str, content: object) -> object:
    if field in ("data", "chart"):
        return content
    if field == "json":
        return plain(json.loads(content) if isinstance(content, str) else content)
    if isinstance(content, bytes):
        return base64(content) if field in BINARY else content.decode(errors="replace")
    if not isinstance(content, str):
        raise TypeError(f"it is of type {type(content).__name__}, and not text")
    if field in BINARY:
        return content.replace("\n", "")
    if field != "text":
        return content
    if len(content) > 1 and content[0] == content[-1] and content[0] in "'\"":
        content = content[1:-1]
    return shorten(content)


def represent(value: Any) -> Bundle:
    """Returns every form that the value has, by MIME type."""
    bundle: Bundle = {}
    if type(value) not in SIMPLE:
        bundle = hooks.represent(value) or ask(value)
    hooks.add_registered(value, bundle)
    if "text/plain" not in bundle:
        bundle["text/plain"] = repr(value)
    small = len(bundle["text/plain"]) <= MAX_TEXT
    if isinstance(value, (list, dict)) and small and "application/json" not in bundle:
        try:
            bundle["application/json"] = plain(value)
        except (TypeError, ValueError):
            pass
    return bundle


def ask(value: object) -> Bundle:
    """Collects what the value's own methods offer."""
    bundle = dict(call(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    for mime, name in METHODS.items():
        if mime not in bundle and (content := call(value, name)) is not None:
            bundle[mime] = content
    return bundle


def method_of(value: object, name: str) -> Any:
    # A class has its instances' methods, and a mock or a proxy claims to have any.
    try:
        method = None if isinstance(value, type) else getattr(value, name, None)
        if callable(method) and not hasattr(value, "_hotcell_has_no_such_method_"):
            return method
    except Exception:  # noqa: BLE001, S110
        pass
    return None


def call(value: object, name: str, **arguments: None) -> Any:
    method = method_of(value, name)
    try:
        content = method(**arguments) if method else None
    except NotImplementedError:
        return None
    except Exception as error:  # noqa: BLE001 (the other forms may still work)
        print(f"{type(value).__name__}.{name} failed: {error!r}", file=sys.stderr)
        return None
    # The second of a pair is metadata, for which a result has no place.
    return content[0] if isinstance(content, tuple) and len(content) == 2 else content


def plain(value: Any, depth: int = 0, other: Any = None) -> Any:
    """Returns the value in JSON's types. What has none goes to other, or is a TypeError."""
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, int):
        # A reader's numbers end where a double's do.
        return value if value.bit_length() < 1024 else None
    if isinstance(value, float):
        return value if value - value == 0 else None
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, (list, tuple)):
        return [plain(item, depth + 1, other) for item in value]
    if isinstance(value, dict):
        return {key(k): plain(item, depth + 1, other) for k, item in value.items()}
    kind = type(value)
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    # A list's JSON is bounded by its text, which has the whole of an array only up to 1000 items.
    most = MAX_TEXT if other else 1000
    if kind.__module__ == "numpy" and getattr(value, "size", most + 1) <= most:
        if kind.__name__ == "longdouble":
            return plain(float(value))
        if value.dtype.kind == "M":  # In nanoseconds, it would become an integer.
            value = value.astype("datetime64[us]")
        return plain(value.tolist(), depth + 1, other)
    if hasattr(kind, "isoformat"):
        return value.isoformat()
    if other:
        return other(value)
    raise TypeError(f"JSON has no form for a {kind.__name__}")


def key(name: object) -> str:
    if name is None or isinstance(name, bool):
        return json.dumps(name)
    return str(name)


def base64(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode()


def shorten(text: str) -> str:
    if len(text) <= MAX_TEXT:
        return text
    half = MAX_TEXT // 2
    return (
        f"{text[:half]}\n[{len(text) - MAX_TEXT} characters left out]\n{text[-half:]}"
    )

"""Joins libraries to the kernel as they are imported, so that it need import none itself."""

from __future__ import annotations

import sys

from .channel import ON_WASI

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

# The IPython shell, once IPython has been imported.
shell: Any = None

# Set by the modules that serve the libraries.
representers: dict[type, Callable[[Any], dict[str, Any]]] = {}
at_end_of_cell: list[Callable[[bool], None]] = []


def on_ipython(module: Any) -> None:
    global shell
    from . import magics

    shell = magics.start()


def on_matplotlib(module: Any) -> None:
    module.use("module://hotcell_kernel.figures")


def on_figure(module: Any) -> None:
    from . import figures

    figures.record_boxes()
    representers[module.Figure] = figures.represent
    at_end_of_cell.append(figures.end_cell)


def on_pandas(module: Any) -> None:
    from . import tables

    tables.start()
    representers[module.DataFrame] = tables.represent


def on_pil(module: Any) -> None:
    from . import images

    images.start(module)
    representers[module.Image] = images.represent
    at_end_of_cell.append(images.end_cell)


def on_multiprocessing(module: Any) -> None:
    # From 3.14 the default starts workers afresh, and they would not have the cells' functions.
    module.context._default_context._default_context = module.get_context("fork")


def on_asyncio(module: Any) -> None:
    from . import wasi

    module.new_event_loop = module.events.new_event_loop = wasi.EventLoop


waiting = {
    "IPython": on_ipython,
    "matplotlib": on_matplotlib,
    "matplotlib.figure": on_figure,
    "pandas": on_pandas,
    "PIL.Image": on_pil,
    "multiprocessing": on_multiprocessing,
}
if ON_WASI:
    del waiting["multiprocessing"]
    waiting["asyncio"] = on_asyncio


def join(name: str) -> None:
    hook = waiting.pop(name, None)
    try:
        if hook:
            hook(sys.modules[name])
    except Exception as error:  # noqa: BLE001 (the library still works without us)
        print(f"hotcell cannot show the results of {name}: {error!r}", file=sys.stderr)


class Watcher:
    """Finds nothing itself, but has a library's hook run after the library's own code."""

    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> ModuleSpec | None:
        if name not in waiting:
            return None
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec:
                    spec.loader = spec.loader and Loader(spec.loader)  # type: ignore[assignment]
                    return spec
        return None


class Loader:
    """Stands in for a library's loader until the library is run."""

    def __init__(self, real: Any) -> None:
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.real
        self.real.exec_module(module)
        join(module.__name__)


watcher = Watcher()


def install() -> None:
    if watcher not in sys.meta_path:
        sys.meta_path.insert(0, watcher)
    for name in list(waiting):
        if name in sys.modules:
            join(name)


def ipython() -> Any:
    """Returns the shell, which it starts if need be, or None where there is no IPython."""
    if shell is None:
        try:
            import IPython  # noqa: F401
        except ImportError:
            pass
    return shell


def enter_sandbox() -> None:
    if shell:
        shell.enter_sandbox()


def begin_cell(source: str, count: int) -> None:
    if shell:
        shell.begin_cell(source, count)


def end_cell(interrupted: bool) -> None:
    if shell:
        shell.end_cell()
    for hook in at_end_of_cell:
        hook(interrupted)


def represent(value: object) -> dict[str, Any] | None:
    for kind, representer in representers.items():
        if isinstance(value, kind):
            return representer(value)
    return None


def captures(bundle: dict[str, Any]) -> bool:
    return bool(shell and shell.captures(bundle))


def add_registered(value: object, bundle: dict[str, Any]) -> None:
    if shell:
        shell.add_registered(value, bundle)

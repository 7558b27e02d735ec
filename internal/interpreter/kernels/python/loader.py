"""Makes the kernel's package importable from text, since a sandbox has none of its files."""

from __future__ import annotations

import sys

# Until the kernel gives it its place, a json.py in the working directory would hide the real one.
sys.path[:] = [entry for entry in sys.path if entry]

from importlib.machinery import ModuleSpec

PACKAGE = "hotcell_kernel"

# Filled by the line that the host appends.
SOURCES: dict[str, str] = {}


class Importer:
    """Compiles each of SOURCES when it is first imported."""

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        module = module or "__init__"
        if package != PACKAGE or module not in SOURCES:
            return None
        return ModuleSpec(name, self, loader_state=module, is_package=name == PACKAGE)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: object) -> None:
        name = vars(module)["__spec__"].loader_state
        code = compile(SOURCES[name], f"<hotcell>/{name}.py", "exec", dont_inherit=True)
        exec(code, vars(module))  # noqa: S102


sys.meta_path.insert(0, Importer())


def prepare() -> None:
    """Does ahead of a fork all that each child would otherwise do for itself."""
    from hotcell_kernel import warm

    warm.prepare()


def serve() -> None:
    """Serves the requests on descriptor 0, and exits at their end."""
    from hotcell_kernel import kernel

    kernel.serve()

"""Compiles and runs a cell."""

from __future__ import annotations
import __future__

import _ast  # The ast module adds nothing of use here, and takes milliseconds to import.
import builtins
import linecache
import sys

from . import hooks, process, results
from .channel import ON_WASI, host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

CO_COROUTINE = 0x80

# IPython takes these for commands when one begins a cell of one line, and Python may parse it too.
COMMANDS = {
    "cat",
    "cd",
    "cp",
    "env",
    "ls",
    "mkdir",
    "mv",
    "pip",
    "pwd",
    "rm",
    "who",
    "whos",
}

main = type(sys)("__main__")
namespace = vars(main)
namespace["__builtins__"] = builtins
replaced: list[object] = []

# A cell's `from __future__ import annotations` holds for those after it.
flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


def become_main() -> None:
    replaced.append(sys.modules["__main__"])  # Its code is still running.
    sys.modules["__main__"] = main
    namespace["get_ipython"] = get_ipython


def get_ipython() -> Any:
    """Returns the IPython shell."""
    shell = hooks.ipython()
    if shell is None:
        # What code that asks whether it is in IPython expects of a no.
        raise NameError(f"get_ipython {NEEDS_IPYTHON}")
    return shell


NEEDS_IPYTHON = (
    "needs IPython, which this image lacks: use an image that has it, or run "
    "`pip install ipython` in the sandbox"
)
if ON_WASI:
    NEEDS_IPYTHON = "needs IPython, which WASI lacks: use the container or gvisor tier"


def run(source: str, count: int, env: dict[str, str | None]) -> None:
    process.set_variables(env)
    source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    hooks.begin_cell(source, count)
    execute(source, f"<cell {count}>")


def execute(source: str, name: str) -> None:
    tree, source = parse(source, name)
    last = None
    if tree.body and isinstance(tree.body[-1], _ast.Expr):
        last = tree.body[-1]
        line = source.split("\n")[(last.end_lineno or 1) - 1].encode()
        if line[last.end_col_offset :].lstrip().startswith(b";"):
            last = None
        else:
            tree.body.pop()
    # Both are compiled first, so that a cell with a syntax error does nothing.
    statements = build(tree, name, "exec")
    expression = last and build(_ast.Expression(last.value), name, "eval")
    evaluate(statements)
    value = evaluate(expression) if expression else None
    if value is not None and not host.forked():
        namespace["_"] = value
        results.show(value, main=True)


def parse(source: str, name: str) -> tuple[_ast.Module, str]:
    """Returns the cell's tree and its text as Python. IPython is loaded only if they differ."""
    if source.lstrip("\n")[:1] in (" ", "\t"):
        import textwrap

        source = textwrap.dedent(source)
    remember(source, name)
    word = source.partition(" ")[0].strip()
    command = word in COMMANDS and word not in namespace and "\n" not in source.strip()
    try:
        tree = tree_of(source, name)
        if not (command and isinstance(tree.body[0], _ast.Expr) and hooks.ipython()):
            return tree, source
    except SyntaxError as error:
        if not may_be_ipython(source):
            raise
        if not hooks.ipython():
            if is_ipython_line(error.text or ""):
                error.msg = f"this syntax {NEEDS_IPYTHON}"
            raise
    python = hooks.ipython().transform_cell(source)
    if python.count("\n") != source.rstrip("\n").count("\n") + 1:
        remember(python, name)  # The cell's own lines would be the wrong ones.
    return tree_of(python, name), python


def may_be_ipython(source: str) -> bool:
    one_line = "\n" not in source.strip()
    return one_line or any(sign in source for sign in ("!", "%", "?", ">>>", "In ["))


def is_ipython_line(line: str) -> bool:
    line = line.strip()
    assigned = line.partition("=")[2].lstrip()
    return line[:1] in ("!", "%", "?") or assigned[:1] in ("!", "%") or line[-1:] == "?"


def remember(source: str, name: str) -> None:
    """Keeps the source for tracebacks and inspect. With no time of change, it is never dropped."""
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache[name] = (len(source), None, lines, name)


def tree_of(source: str, name: str) -> _ast.Module:
    tree: Any = compile(source, name, "exec", flags | _ast.PyCF_ONLY_AST, True)
    return tree  # type: ignore[no-any-return]


def build(tree: Any, name: str, mode: str) -> CodeType:
    global flags
    code: CodeType = compile(tree, name, mode, flags, True)
    flags |= code.co_flags & __future__.annotations.compiler_flag
    return code


def evaluate(code: CodeType) -> object:
    value = eval(code, namespace)
    if code.co_flags & CO_COROUTINE:
        from . import awaiting

        return awaiting.finish(value)
    return value

"""An IPython shell, for its syntax, its magics and its display. Cells do not run through it.

It keeps no history and no profile, so it has no file, thread or folder.
"""

from __future__ import annotations

import builtins
import os
import shutil
import subprocess
import sys
import traceback
import types
from typing import Any

from IPython.core import displaypub, formatters, interactiveshell
from IPython.lib import pretty
from traitlets.config import Config

from . import cells, channel, process, results


class Publisher(displaypub.DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: dict[str, Any], *arguments: Any, **options: Any) -> None:
        if data:
            results.publish(data)

    def clear_output(self, wait: bool = False) -> None:
        """Does nothing: what has been sent cannot be taken back."""


class Formatter(formatters.DisplayFormatter):  # type: ignore[misc]
    def format(self, value: object, include: Any = None, exclude: Any = None) -> Any:
        if results.displays_itself(value):
            return {}, {}
        return {
            mime: content
            for mime, content in results.represent(value).items()
            if (not include or mime in include) and mime not in (exclude or ())
        }, {}


class Shell(interactiveshell.InteractiveShell):  # type: ignore[misc]
    info: Any = None
    in_callback = False
    nested = 0

    def init_ipython_dir(self, ipython_dir: object) -> None:
        pass

    def init_profile_dir(self, profile_dir: object) -> None:
        # Past the trait's check, since a real ProfileDir makes its folders.
        self._trait_values["profile_dir"] = types.SimpleNamespace(location=os.devnull)

    def init_virtualenv(self) -> None:
        pass

    def init_sys_modules(self) -> None:
        pass

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def enable_gui(self, gui: object = None) -> None:
        pass

    def enable_matplotlib(self, gui: object = None) -> tuple[str, str]:
        return "inline", "inline"

    def system(self, cmd: str) -> None:
        """Is !cmd. The command has the kernel's own stdout and stderr."""
        cmd = self.var_expand(cmd, depth=1)
        channel.flush()
        status = subprocess.call(cmd, shell=True, executable=shutil.which("bash"))
        self.user_ns["_exit_code"] = status
        process.forget_listings()

    def run_cell(self, raw_cell: str, *arguments: Any, **options: Any) -> Any:
        """Runs the body of a magic such as %%capture."""
        self.nested += 1
        cells.execute(raw_cell, f"<cell {self.execution_count}, part {self.nested}>")
        return interactiveshell.ExecutionResult(self.info)

    def showtraceback(self, *arguments: Any, **options: Any) -> None:
        """Makes what a magic has caught the cell's error."""
        error = sys.exc_info()[1]
        if self.in_callback:  # Which would then fail every cell.
            traceback.print_exc()
        elif error is not None:
            raise error

    showsyntaxerror = showtraceback

    # The rest is what the kernel calls.

    def enter_sandbox(self) -> None:
        self.home_dir = os.path.expanduser("~")
        self.starting_dir = os.getcwd()
        self.history_manager.dir_hist[:] = [self.starting_dir]

    def begin_cell(self, source: str, count: int) -> None:
        self.execution_count, self.nested = count, 0
        self.info = types.SimpleNamespace(
            raw_cell=source,
            transformed_cell=source,
            store_history=False,
            silent=False,
            shell_futures=True,
            cell_id=None,
        )
        self.announce("pre_execute")
        self.announce("pre_run_cell", self.info)

    def end_cell(self) -> None:
        self.announce("post_execute")
        if self.events.callbacks["post_run_cell"]:
            self.announce("post_run_cell", interactiveshell.ExecutionResult(self.info))

    def announce(self, event: str, *arguments: object) -> None:
        self.in_callback = True
        try:
            self.events.trigger(event, *arguments)
        finally:
            self.in_callback = False

    def captures(self, bundle: dict[str, Any]) -> bool:
        """Gives a result to %%capture, if that is running."""
        if isinstance(self.display_pub, Publisher):
            return False
        self.display_pub.publish(bundle)
        return True

    def add_registered(self, value: object, bundle: dict[str, Any]) -> None:
        """Adds the forms that libraries have taught to IPython, and not to the value."""
        if "text/plain" not in bundle and results.method_of(value, "_repr_pretty_"):
            bundle["text/plain"] = pretty.pretty(value)
        for mime, formatter in self.display_formatter.formatters.items():
            taught = formatter.type_printers or formatter.deferred_printers
            if taught and mime != "text/plain" and mime not in bundle:
                content = formatter(value)
                if content is not None:
                    bundle[mime] = content[0] if isinstance(content, tuple) else content


def page(shell: Shell, data: Any, start: int = 0, screen_lines: int = 0) -> None:
    print(data["text/plain"] if isinstance(data, dict) else data)


def start() -> Shell:
    config = Config()
    config.HistoryManager.enabled = False
    config.HistoryManager.hist_file = ":memory:"
    config.InteractiveShell.colors = "nocolor"
    before = dict(cells.namespace)
    # In most releases the constructor makes a database on disk, and has no option not to.
    database = getattr(interactiveshell, "PickleShareDB", None)
    interactiveshell.PickleShareDB = lambda folder: {}
    try:
        shell: Shell = Shell.instance(
            config=config, user_module=cells.main, display_pub_class=Publisher
        )
    finally:
        interactiveshell.PickleShareDB = database
    shell.db = {}
    shell.set_hook("show_in_pager", page)
    # A cell must not notice when the shell arrives.
    for name in ("exit", "quit", "open"):
        cells.namespace.pop(name, None)
    cells.namespace.update(before)
    vars(builtins)["display"] = results.display
    return shell

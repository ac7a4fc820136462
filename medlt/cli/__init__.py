"""The command line: each module parses one command's arguments and calls the function of the same name.

Command modules import the library inside the command, so that `--help` answers at once.
"""

import ctypes
import os
import platform
import sys
from importlib import import_module
from typing import Annotated

import typer

from medlt.cli.find import ManyExamples
from medlt.errors import MedltError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h

_COMMANDS = (  # in the order of --help
    *("train", "plan", "report", "runs", "predict", "evaluate", "calibrate", "export", "compare", "bench"),
    *("inspect", "audit", "find", "shortcuts", "review", "download", "cache", "doctor", "methods"),
)

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for name in _COMMANDS:
    app.command(cls=ManyExamples if name == "find" else None)(getattr(import_module(f"medlt.cli.{name}"), name))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"medlt {version('medlt')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Train medical image classifiers when some diseases are rare, and report how well each is caught."""


def main() -> None:
    _reuse_freed_memory()
    try:
        app(prog_name="medlt")
    except (MedltError, OSError) as error:
        from medlt.console import printable

        print(f"Error: {printable(error)}", file=sys.stderr)
        _end_failed_process(2)
    except Exception:
        sys.excepthook(*sys.exc_info())
        _end_failed_process(1)


def _reuse_freed_memory() -> None:
    """glibc gives every large tensor fresh pages, and faulting them in can take a third of a step on a CPU.

    The change cannot be undone, so the library never makes it in a program that calls it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _end_failed_process(code: int) -> None:
    """One of several processes skips Python's shutdown, which can wait for the others. Its launcher then ends them."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)

"""A run that stops early records why, and says how to go on."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from medlt import console, distributed
from medlt.errors import MedltError
from medlt.run.folder import Run
from medlt.training.steps import Diverged
from medlt.training.stopwatch import add_time


def _terminate(number: int, frame: object) -> None:
    raise SystemExit(128 + number)


@contextmanager
def recording_stops(run: Run) -> Iterator[None]:
    """Files are replaced atomically, so Ctrl-C and SIGTERM need not wait for a good moment."""
    can_handle_signals = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, _terminate) if can_handle_signals else None
    try:
        yield
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt | SystemExit)
        if distributed.rank() == 0 and run.exists():
            info = run.read_info()
            info.state = "interrupted" if interrupted else "diverged" if isinstance(error, Diverged) else "failed"
            add_time(info)
            with suppress(MedltError):  # on a full disk, the first error is the one to show
                run.write_info(info)
            if interrupted:
                console.say(f"Stopped. To go on: {run.resume_command(info)}", stderr=True)
        raise
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)

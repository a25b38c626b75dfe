"""The ways in which a command stops short, and how they read in Python, in a notebook and on the command line."""

import logging
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.util import find_spec
from pathlib import Path

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
RESUME = "Nothing is lost: run the cell again to resume."

# Messages give their advice in the command line's terms. These are the same things in Python.
_IN_PYTHON = {
    **{
        f"--{name}": f"`{name}=`"
        for name in ("conversations", "each", "hours", "maps", "out", "scheduler", "until")
    },
    "--fresh": "`fresh=True`",
    "--from": "`source=`",
    "--item all": '`items="all"`',
    "--more": "`more=True`",
    "--replace": "`replace=True`",
    "--skip-unmatched": "`skip_unmatched=True`",
    "--target": "`targets=`",
    "`kbench run`": "`kbench.run`",
}
_TERM = re.compile(rf"(?<!\S)({'|'.join(_IN_PYTHON)})(?=[.,;:]?(\s|$))")


def for_caller(message: str) -> str:
    """The message with flags on the command line, and with keyword arguments in Python."""
    return message if ON_COMMAND_LINE.get() else _TERM.sub(lambda term: _IN_PYTHON[term[1]], message)


class _Explained(Exception):
    """An error whose message says it all."""

    def __str__(self) -> str:
        return for_caller(super().__str__())

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback. `%debug` still has the frames."""
        return [f"{type(self).__name__}: {self}"]


class InputError(_Explained, ValueError):
    """Bad input or set-up (exit status 2). The message names the file, the field and the fix."""


class StoppedEarly(_Explained, RuntimeError):
    """The run stopped and can be resumed (exit status 4): budget, quota, expired token, outage, full disk."""

    def _render_traceback_(self) -> list[str]:
        return [f"Stopped early. {self} {RESUME}"]


def require(package: str) -> Path:
    """The folder of a dependency that `make run` leaves out, found without importing it."""
    if (found := find_spec(package)) and found.origin:
        return Path(found.origin).parent
    raise InputError(
        f"This needs {package}, which is not installed: `make run` installs only what the example needs. "
        "Run `make install`, or install kbench with pip."
    )


@contextmanager
def resumable(*, fresh: bool = False) -> Iterator[None]:
    """Around work that resumes. A request to terminate is an interrupt too, which a notebook shows as one line."""
    try:
        with _termination_interrupts():
            yield
    except (KeyboardInterrupt, StoppedEarly) as stop:
        what = f"Stopped early. {stop}" if isinstance(stop, StoppedEarly) else "Interrupted."
        how = RESUME.replace("again", "again without `fresh=True`") if fresh else RESUME
        vars(stop)["_render_traceback_"] = partial(list, [f"{what} {how}"])
        raise


@contextmanager
def _termination_interrupts() -> Iterator[None]:
    """A program's own handlers, and `nohup`, are left alone."""
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    ours = [each for each in known if is_main and signal.getsignal(each) is signal.SIG_DFL]
    for each in ours:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in ours:
            signal.signal(each, signal.SIG_DFL)


def _reword(record: logging.LogRecord) -> bool:
    record.msg = for_caller(str(record.msg))
    return True


logging.getLogger("kbench").addFilter(_reword)

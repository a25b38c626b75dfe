"""A model that is a Python function: messages in, and text or a chat completion's body out."""

import asyncio
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from kbench.errors import InputError
from kbench.hashing import content_hash
from kbench.models.faults import MAX_BYTES, Fault, Kind, error_fault, oversized
from kbench.models.reference import chatbots
from kbench.models.replies import WITH_ACTIONS, Answer, blocked_or_raised, read_body, visible
from kbench.models.request import Request
from kbench.models.sessions import Session
from kbench.models.spec import ModelSpec

_LOADED: dict[
    str, tuple[Path, bytes]
] = {}  # the modules that functions' files have imported from beside them


class Function:
    def __init__(self, spec: ModelSpec, who: str) -> None:
        self._function = spec.function if callable(spec.function) else _load(str(spec.function), who)
        self.takes_session = _takes_session(self._function)
        # A thread cannot be cancelled, so the pool's size holds the limit even after a time-out.
        self._threads = ThreadPoolExecutor(spec.concurrency)

    async def __call__(self, request: Request, session: Session | None) -> Answer:
        keywords = {"session": session.state if session else {}} if self.takes_session else {}
        call = partial(self._function, [dict(message) for message in request.messages], **keywords)
        try:
            if inspect.iscoroutinefunction(self._function):
                result = call()
            else:
                result = await asyncio.get_running_loop().run_in_executor(self._threads, call)
            if inspect.isawaitable(result):
                result = await result
        except Exception as error:
            words, status = f"{type(error).__name__}: {error}", getattr(error, "status_code", None)
            if isinstance(status, int):
                body = {"error": {"message": words, "code": getattr(error, "code", None)}}
                return blocked_or_raised(error_fault(status, body))
            raise Fault(Kind.DOWN, f"the function raised {words}") from None
        if not isinstance(result, str | dict):
            raise Fault(Kind.UNUSABLE, f"the function returned {type(result).__name__}, not text")
        answer = Answer(visible(result)) if isinstance(result, str) else _read(result)
        if len(answer.text) > MAX_BYTES:
            raise oversized()
        return answer

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Reference:
    """A built-in rule-based chatbot."""

    def __init__(self, spec: ModelSpec, who: str) -> None:
        try:
            self._name = chatbots.resolve(spec.model)
        except InputError as error:
            raise InputError(f"{who}: {error}") from None

    async def __call__(self, request: Request, session: Session | None) -> Answer:
        return Answer(chatbots.reply(self._name, request.messages), cost=0)

    async def close(self) -> None:
        pass


def _takes_session(function: Callable[..., Any]) -> bool:
    """A `session` that the user has given a value of their own, such as an HTTP session, is left to them."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False
    wanted = "session" in list(parameters)[1:]
    return wanted and any(parameters["session"].default is unset for unset in (inspect.Parameter.empty, None))


def _read(result: dict[str, Any]) -> Answer:
    """A whole chat completion, or just its message, which may list `actions`."""
    if "choices" not in result and result.keys() & {"content", "actions", "tool_calls"}:
        result = {**result, "choices": [{"message": result}]}
    return read_body(result, WITH_ACTIONS)


def _load(reference: str, who: str) -> Callable[..., Any]:
    file, _, name = reference.rpartition(":")
    module_name = f"kbench_adapter_{content_hash(file)}"
    found = importlib.util.spec_from_file_location(module_name, file) if Path(file).is_file() else None
    if not found or not found.loader:
        raise InputError(
            f'{who}: function is {reference!r}, which names no Python file. Write "file.py:name".'
        )
    module = sys.modules[module_name] = importlib.util.module_from_spec(found)
    _forget_edited_neighbours()
    sys.path.append(str(Path(file).parent))  # so that it can import its neighbours
    before = set(sys.modules)
    try:
        # From the source: Python's cache misses an edit that keeps the file's size, within the same second.
        exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        raise InputError(
            f"{who}: loading {file} raised {type(error).__name__}: {error}. Correct that file."
        ) from None
    _LOADED.update(_neighbours(Path(file).parent, sys.modules.keys() - before))
    function: object = getattr(module, name, None)
    if not callable(function):
        raise InputError(f"{who}: {file} has no function {name!r}. Correct the name after the colon.")
    return function


def _neighbours(folder: Path, names: Iterable[str]) -> dict[str, tuple[Path, bytes]]:
    own = (name for name in names if name.partition(".")[0] != "kbench")
    files = {name: Path(getattr(sys.modules[name], "__file__", None) or "") for name in own}
    return {
        name: (file, file.read_bytes())
        for name, file in files.items()
        if folder in file.parents and "site-packages" not in file.parts
    }


def _forget_edited_neighbours() -> None:
    """In a notebook an edited helper file would else stay as it was imported, under the hash of its new code."""
    if any(not file.is_file() or file.read_bytes() != source for file, source in _LOADED.values()):
        packages = {name.partition(".")[0] for name in _LOADED}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
        _LOADED.clear()

"""The kernels that run a report's notebooks: the interpreter that runs kbench, whatever kernels are registered."""

import asyncio
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Timer
from typing import Any

from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_core.utils import run_sync

KEPT_SECONDS = 2  # for which a shared kernel waits for another notebook
_waiting: dict[tuple[object, "Kernel"], Timer] = {}  # whoever pops one has it: a notebook, or its timer


class OwnKernel(KernelSpecManager):  # type: ignore[misc]
    def __init__(self, **settings: Any) -> None:
        # With no folder to search, Jupyter falls back on the running interpreter.
        super().__init__(**settings, kernel_dirs=[])


class Kernel(AsyncKernelManager):  # type: ignore[misc]
    """It starts with its first notebook. Pass `clear` as each notebook's `on_notebook_start`."""

    def __init__(self) -> None:
        super().__init__(kernel_name="python3", kernel_spec_manager=OwnKernel())
        self.is_used = False
        self._clients: list[Any] = []
        self._sockets = tempfile.TemporaryDirectory()
        if os.name == "posix":  # kernels that start side by side can race for a TCP port
            self.transport, self.ip = "ipc", f"{self._sockets.name}/kernel"

    def client(self, **settings: Any) -> Any:
        self._clients.append(super().client(**settings))
        return self._clients[-1]

    async def clear(self, **_: Any) -> None:
        """Forget the last notebook's names and cells, and take on the next one's environment."""
        if self.is_used:
            code = f"import os; os.environ.update({self.kernel_spec.env!r}); get_ipython().reset()"
            reply = await self._clients[-1].execute_interactive(code, silent=True, output_hook=id)
            if reply["content"]["status"] != "ok":
                raise RuntimeError(f"The kernel could not be cleared: {reply['content'].get('evalue')}")
        self.is_used = True

    def disconnect(self) -> None:
        while self._clients:
            self._clients.pop().stop_channels()

    async def stop(self) -> None:
        with self._sockets:
            if self.has_kernel:
                await self.shutdown_kernel(now=True)


@contextmanager
def kernel(environment: Mapping[str, str], *, shared_by: object = None) -> Iterator[Kernel]:
    """A kernel for one notebook. It goes on to the next with an equal `shared_by`, which is spared its imports."""
    manager = _claim(shared_by) or Kernel()
    manager.kernel_spec.env = dict(environment)
    try:
        yield manager
    except BaseException:
        shared_by = None
        raise
    finally:
        manager.disconnect()
        if shared_by:
            _waiting[shared_by, manager] = timer = Timer(KEPT_SECONDS, _expire, [shared_by, manager])
            timer.start()
        else:
            run_sync(manager.stop)()


def _claim(shared_by: object) -> Kernel | None:
    for group, manager in list(_waiting):
        if group == shared_by and (timer := _waiting.pop((group, manager), None)):
            timer.cancel()
            return manager
    return None


def _expire(shared_by: object, manager: Kernel) -> None:
    if _waiting.pop((shared_by, manager), None):
        asyncio.run(manager.stop())

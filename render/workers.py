"""Run independent tasks in worker processes that never outlive their job."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from kilopose.calib.errors import InputError

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Workers:
    count: int
    executor: Executor | None = None  # None runs tasks in this process

    def run(self, function: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> Iterator[tuple[_Task, _Result]]:
        """Each task with its result, as they finish. Only a few tasks are handed out ahead."""
        waiting = iter(tasks)
        if self.executor is None:
            yield from ((task, function(task)) for task in waiting)
            return
        running: dict[Future[_Result], _Task] = {}
        try:
            while True:
                for task in islice(waiting, 2 * self.count - len(running)):
                    running[self.executor.submit(function, task)] = task
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        except BrokenExecutor as error:
            raise InputError(
                "A worker process died, most often for lack of memory. Run the command again, with fewer --workers."
            ) from error


@contextmanager
def local_workers(count: int, *, fork: bool = True) -> Iterator[Workers]:
    """`count` workers on this machine. Pass `fork=False` if this process has used GL, torch or threads of its own."""
    if count == 1:
        yield Workers(1)
        return
    context = multiprocessing.get_context("fork" if fork and sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, context, initializer=_start_worker) as executor:
        try:
            yield Workers(count, executor)
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()

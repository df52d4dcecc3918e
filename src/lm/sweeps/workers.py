"""Processes that each work on one job at a time, with a fixed number of threads."""

import contextlib
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, NoReturn

import torch
from threadpoolctl import threadpool_limits

from lm import signals


class Died(NamedTuple):
    """In the place of a job's result."""

    exit_code: int | None


def can_fork(threads: int) -> bool:
    """A fork starts with everything imported. But CUDA, OpenMP's threads and macOS's libraries do not survive one."""
    return sys.platform == "linux" and threads == 1 and not torch.cuda.is_available()


class Workers[Job]:
    """A process starts when it is needed, and is kept for further jobs."""

    def __init__(self, task: Callable[[Job], Any], threads: int) -> None:
        self._task, self._threads = task, threads
        self._processes: dict[Connection, BaseProcess] = {}
        self.busy: dict[Connection, Job] = {}

    def start(self, job: Job) -> None:
        pipe = next((pipe for pipe in self._processes if pipe not in self.busy), None) or self._hire()
        self.busy[pipe] = job
        with contextlib.suppress(OSError):  # it has died, which `results` will tell
            pipe.send(job)

    def _hire(self) -> Connection:
        context: Any = multiprocessing.get_context("fork" if can_fork(self._threads) else "spawn")
        ours, theirs = multiprocessing.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._task, self._threads))
        process.start()
        theirs.close()
        self._processes[ours] = process
        return ours

    def results(self, timeout: float) -> list[tuple[Job, Any]]:
        """Of the jobs that have ended, after waiting at most so many seconds for one."""
        wait(list(self.busy), timeout)
        ended = []
        # A dead worker's own children may keep its pipe open.
        for pipe in [pipe for pipe in self.busy if pipe.poll() or not self._processes[pipe].is_alive()]:
            ended.append((self.busy.pop(pipe), self._result(pipe)))
        return ended

    def _result(self, pipe: Connection) -> Any:
        with contextlib.suppress(EOFError, OSError):
            if pipe.poll():
                return pipe.recv()
        process = self._processes.pop(pipe)
        process.join()
        pipe.close()
        return Died(process.exitcode)

    def close(self) -> None:
        """A worker that is training saves a checkpoint first. A further Ctrl-C does not wait for that."""
        try:
            for process in self._processes.values():
                process.terminate()
            for process in self._processes.values():
                process.join()
        finally:
            for pipe, process in self._processes.items():
                process.kill()
                pipe.close()


def _serve(pipe: Connection, task: Callable[[Any], Any], threads: int) -> None:
    with signals.handled_by(_leave):
        threading.Thread(target=_follow_parent, daemon=True).start()
        os.environ["OMP_NUM_THREADS"] = str(threads)
        threadpool_limits(threads)
        torch.set_num_threads(threads)
        with contextlib.suppress(KeyboardInterrupt, EOFError, ConnectionError):
            while True:
                result = task(pipe.recv())
                with contextlib.suppress(OSError):
                    sys.stdout.flush()
                pipe.send(result)
        _leave()


def _follow_parent() -> None:
    """Left alone after a `kill -9`, a worker would keep the sweep's folder locked."""
    if parent := multiprocessing.parent_process():
        parent.join()
        _leave()


def _leave(*_: object) -> NoReturn:
    os._exit(1)

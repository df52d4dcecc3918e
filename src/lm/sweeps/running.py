"""Getting cells run: side by side on this machine's cores, or through any of Hydra's launchers."""

import contextlib
import functools
import importlib
import math
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass
from threading import Event
from typing import TYPE_CHECKING, cast

from hydra.plugins.launcher import Launcher

from lm.config.overrides import quote
from lm.errors import describe, require
from lm.machine import memory_limit, usable_cores
from lm.reporting import summary
from lm.storage.folders import SweepFolder
from lm.sweeps.demands import Demand
from lm.sweeps.progress import Progress
from lm.sweeps.workers import Died, Workers, can_fork

if TYPE_CHECKING:
    from hydra_plugins.lm_launcher import CoresLauncher

_MEMORY_SHARE = 0.75
_SIDE_BY_SIDE, _MOST_THREADS = 4, 4  # further cores go to the cells' threads, and then to further cells
_REUSING = 0.4  # seconds, as `Demand` counts them
_TICK = 1.0


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    number: int
    overrides: tuple[str, ...]
    config: bytes  # composed and pickled
    demand: Demand
    report: bool
    followers: Sequence[Job] = ()  # the cells that reuse its model, and so wait for it
    reuses: bool = False

    @property
    def work(self) -> float:
        return _REUSING if self.reuses else self.demand.seconds


class Runner:
    def __init__(self, launcher: Launcher, folder: SweepFolder, fail: Callable[[str, str], None]) -> None:
        self._launcher, self._folder, self._fail = launcher, folder, fail
        self.progress = Progress(folder)
        self._kind = type(launcher).__name__  # Hydra loads each plug-in's module anew, so `isinstance` cannot tell
        self._own = cast("CoresLauncher", launcher) if self._kind == "CoresLauncher" else None
        self.is_local, self._asked = bool(self._own), self._own.threads if self._own else "auto"
        if self._asked != "auto":
            require("hydra.launcher.threads", self._asked, 1, whole=True)

    def threads(self, at_once: int | None) -> int:
        """For each cell. Figures depend on it, so it must not depend on which cells are left to run."""
        if isinstance(self._asked, int):
            return self._asked
        return max(usable_cores() // at_once if at_once else min(usable_cores() // _SIDE_BY_SIDE, _MOST_THREADS), 1)

    def run(self, jobs: list[Job], at_once: int | None = None) -> None:
        """A failure is noted, and costs no other cell. `at_once` is how many jobs every call brings, if fixed."""
        self.progress.expect({each.name: each.work for job in jobs for each in (job, *job.followers)})
        if self.is_local and (threads := self.threads(at_once)) < usable_cores():
            self._side_by_side([job for job in jobs if not job.demand.whole_machine], threads)
            jobs = [job for job in jobs if job.demand.whole_machine]
        while jobs:
            if self.is_local or self._kind == "BasicLauncher":
                jobs = [follower for job in jobs for follower in self._ended(job, self._launch([job])[0])]
            else:
                with self._watching(jobs), self._sharing_cores(len(jobs)):
                    errors = self._launch(jobs)
                jobs = [each for job, error in zip(jobs, errors, strict=True) for each in self._ended(job, error)]

    def _ended(self, job: Job, error: str | None) -> Sequence[Job]:
        """Returns the jobs that can start now."""
        if error is None:
            folder = self._folder.cell(job.name)  # unfinished in a process that only helps to train
            self.progress.ended(job.name, summary.one_line(folder) if folder.finished else "done")
            return job.followers
        self._fail(job.name, error)
        self.progress.ended(job.name, error)
        for follower in job.followers:
            self._ended(follower, f"Its model failed in {job.name}.")
        return ()

    def _side_by_side(self, jobs: list[Job], threads: int) -> None:
        assert self._own
        if can_fork(threads) and any(job.report for job in jobs):
            with contextlib.suppress(Exception):  # a report may fail, and says so itself
                importlib.import_module("lm.reporting.run_report")  # once, for all workers and the sweep's own report
        waiting, alone = sorted(jobs, key=lambda job: -job.work), set[str]()  # the longest first, so all end together

        def fits(job: Job) -> bool:
            together = [job, *workers.busy.values()]
            memory = sum(math.inf if each.name in alone else each.demand.memory for each in together)
            return len(together) == 1 or memory <= _MEMORY_SHARE * memory_limit()

        with contextlib.closing(Workers(functools.partial(_run, self._own, self._folder), threads)) as workers:
            while waiting or workers.busy:
                while len(workers.busy) < usable_cores() // threads and (job := next(filter(fits, waiting), None)):
                    waiting.remove(job)
                    workers.start(job)
                for job, result in workers.results(_TICK):
                    if not isinstance(result, Died):
                        waiting += self._ended(job, result)
                    elif job.name in alone:
                        self._ended(job, f"Its process died twice (status {result.exit_code}). Was memory short?")
                    else:  # most likely for want of memory, so it goes on from its checkpoint with all of it
                        alone.add(job.name)
                        waiting.append(job)
                self.progress.tick()

    def _launch(self, jobs: list[Job]) -> list[str | None]:
        """Why each did not finish, if it did not."""
        if self._own:
            return [_run(self._own, self._folder, job) for job in jobs]
        place = f"hydra.sweep.dir={quote(str(self._folder.path))}"
        overrides = [[*job.overrides, place, f"hydra.sweep.subdir={quote(job.name)}"] for job in jobs]
        try:
            return [result.return_value for result in self._launcher.launch(overrides, jobs[0].number)]
        except Exception as error:  # a worker died, and the launcher gave up on all of them
            if len(jobs) == 1:
                return [describe(error)]
            return [None if self._folder.cell(job.name).finished else self._launch([job])[0] for job in jobs]

    @contextlib.contextmanager
    def _watching(self, jobs: list[Job]) -> Iterator[None]:
        """Other launchers say nothing until all their jobs have ended, but the cells' folders do."""

        def watch(waiting: list[Job]) -> None:
            while not over.wait(_TICK):
                for job in list(waiting):
                    if (folder := self._folder.cell(job.name)).metrics_file.exists() and folder.finished:
                        waiting.remove(job)
                        self._ended(job, None)
                self.progress.tick()

        over = Event()
        with futures.ThreadPoolExecutor(1) as thread:
            thread.submit(watch, list(jobs))
            try:
                yield
            finally:
                over.set()

    @contextlib.contextmanager
    def _sharing_cores(self, jobs: int) -> Iterator[None]:
        """joblib and Slurm give each job its share of the cores; submitit's local executor does not."""
        needed = self._kind == "LocalLauncher" and "OMP_NUM_THREADS" not in os.environ
        if needed:
            os.environ["OMP_NUM_THREADS"] = str(max(usable_cores() // jobs, 1))
        try:
            yield
        finally:
            if needed:
                del os.environ["OMP_NUM_THREADS"]


def _run(launcher: CoresLauncher, folder: SweepFolder, job: Job) -> str | None:
    config = pickle.loads(job.config)
    config.hydra.sweep.dir, config.hydra.sweep.subdir = str(folder.path).replace("${", "\\${"), job.name
    try:
        return launcher.run(config, job.number).return_value  # type: ignore[no-any-return]
    except Exception as error:
        return describe(error)

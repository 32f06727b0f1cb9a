"""Runs a study's jobs: from the cache, in this process, or on workers."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, as_completed
from contextlib import contextmanager

import cloudpickle
from joblib import cpu_count

from monitoringbench.study.design import Execution
from monitoringbench.study.entrants import StudyMonitors
from monitoringbench.study.execution.fit_cache import FitCache
from monitoringbench.study.execution.jobs import Job, Outcome, decode_outcome
from monitoringbench.study.execution.progress import job_progress
from monitoringbench.study.execution.schedule import Fit
from monitoringbench.study.execution.workers import JobContext, start_workers
from monitoringbench.traces.types import Record

# Workers take a few seconds to start, and each holds a copy of the data.
_WORTH_WORKERS_SECONDS = 8
_MOST_DEFAULT_WORKERS = 8


@contextmanager
def finished_jobs(
    jobs: Mapping[Job, Fit],
    records: Sequence[Record],
    entrants: StudyMonitors,
    execution: Execution,
    warn: Callable[[str], None],
) -> Iterator[None]:
    """Give every job's outcome to its fit. A plug-in's stay cached until the block ends without error."""
    identities = dict(entrants.identities) if execution.cache else {}
    for name in entrants.from_files & identities.keys():
        # A user's `fit` may read more of a record than ours do.
        origins = ascii([(record.id, record.groups, record.harm_step) for record in records])
        identities[name] += hashlib.sha256(origins.encode()).hexdigest()
    cache = FitCache(records, identities)
    pending, resumed = [], set()
    for job, fit in jobs.items():
        if (outcome := cache.get(job)) is None:
            pending.append(job)
        else:
            fit.receive(job, outcome)
            resumed.add(job.monitor)
    for name in sorted(resumed & entrants.from_files):
        warn(
            f"{name} resumed from an interrupted run of the same code. If a file that it reads has changed "
            "since, run this again."
        )

    for name in dict.fromkeys(job.monitor for job in pending):
        entrants.monitors[name].prepare([record.trace for record in records])

    with job_progress(len(jobs), len(jobs) - len(pending), execution.progress) as advance:

        def finish(job: Job, encoded: bytes) -> None:
            outcome = decode_outcome(encoded)
            jobs[job].receive(job, outcome)
            try:
                if not _mostly_failed(outcome):
                    cache.put(job, encoded)
            except OSError as error:
                warn(f"The cache could not be written ({error.strerror}), so a rerun will repeat this work.")
            advance()

        _Runner(JobContext(records, entrants.monitors), entrants, execution, finish, warn).run(pending)
    yield
    for job in jobs:
        if job.monitor in entrants.from_files:
            cache.forget(job)


def _mostly_failed(outcome: Outcome) -> bool:
    """The cause is then likely one that the user will fix, such as a missing key, so a rerun tries again."""
    failed = [verdict.score is None for verdicts in outcome.verdicts for verdict in verdicts]
    return 2 * sum(failed) > len(failed)


class _Runner:
    def __init__(
        self,
        context: JobContext,
        entrants: StudyMonitors,
        execution: Execution,
        finish: Callable[[Job, bytes], None],
        warn: Callable[[str], None],
    ) -> None:
        self._context, self._entrants, self._execution = context, entrants, execution
        self._finish, self._warn = finish, warn
        self._asked = execution.jobs is not None or execution.scheduler is not None
        self._workers = execution.jobs or min(cpu_count(), _MOST_DEFAULT_WORKERS)

    def run(self, jobs: list[Job]) -> None:
        movable = {name for name in dict.fromkeys(job.monitor for job in jobs) if self._may_move(name)}
        here = [job for job in jobs if job.monitor not in movable]
        away = [job for job in jobs if job.monitor in movable]
        if not self._asked and self._projected_seconds(away) < _WORTH_WORKERS_SECONDS:
            here, away = away + here, []
        if away:
            self._run_with_workers(here, away)
        else:
            for job in here:
                self._run_here(job)

    def _run_here(self, job: Job) -> None:
        self._finish(job, self._context.run(job))

    def _run_with_workers(self, here: list[Job], away: list[Job]) -> None:
        packed = self._context.packed({job.monitor for job in away})
        with start_workers(packed, min(self._workers, len(away)), self._execution.scheduler) as submit:
            running: dict[Future[bytes], Job] = {submit(job): job for job in away}
            for job in here:
                self._run_here(job)
                for future in [future for future in running if future.done()]:
                    self._finish(running.pop(future), future.result())
            for future in as_completed(running):
                self._finish(running[future], future.result())

    def _may_move(self, name: str) -> bool:
        """Language-model monitors stay, so that their rate limits and token counts are in one place."""
        monitor = self._context.monitors[name]
        if monitor.calls_model or (self._workers == 1 and not self._execution.scheduler):
            return False
        built_in = name in self._entrants.identities and name not in self._entrants.from_files
        if built_in or not self._asked:
            return built_in  # A user's code may hold a GPU or a rate limit, so it moves only on request.
        try:
            cloudpickle.dumps(monitor)
        except Exception as error:
            self._warn(f"{name} cannot be sent to workers ({error}), so it ran in this process.")
            return False
        return True

    def _projected_seconds(self, jobs: list[Job]) -> float:
        """Run and remove each monitor's first job, and project the time that the rest would take here."""
        if len(jobs) > 1 and any(self._context.monitors[job.monitor].seeded for job in jobs):
            return float("inf")
        seconds = 0.0
        for name, count in Counter(job.monitor for job in jobs).items():
            first = jobs.pop(next(position for position, job in enumerate(jobs) if job.monitor == name))
            started = time.process_time()
            self._run_here(first)
            seconds += (time.process_time() - started) * (count - 1)
        return seconds

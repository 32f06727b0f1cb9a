"""Jobs in other processes: on this machine, or on a Dask cluster."""

import pickle
import secrets
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import AbstractContextManager, contextmanager
from importlib import metadata
from typing import Any, Protocol

import cloudpickle
import zstandard
from threadpoolctl import ThreadpoolController

from monitoringbench.core.errors import InputError, missing_extra
from monitoringbench.monitors.base import Monitor
from monitoringbench.study.execution.jobs import Job, run_job
from monitoringbench.traces.types import Record

_VERSION = metadata.version("monitoringbench")
_CONNECT_SECONDS = 15
_KEPT = "Finished fits are kept, so the same command resumes"


class JobContext:
    """The records and the prepared monitors: all that a process needs to run jobs."""

    def __init__(self, records: Sequence[Record], monitors: Mapping[str, Monitor]) -> None:
        self.records = records
        self.monitors = monitors
        self._threads = ThreadpoolController()

    def run(self, job: Job) -> bytes:
        monitor = self.monitors[job.monitor]
        if job.train is None:
            return run_job(job, monitor, self.records)
        # Threads change the order of sums, and so the last digits of a fit.
        with self._threads.limit(limits=1):
            return run_job(job, monitor, self.records)

    def packed(self, names: set[str]) -> bytes:
        """The records and these monitors in one pickle, so that prepared monitors still know their traces."""
        monitors = {name: self.monitors[name] for name in names}
        return zstandard.compress(cloudpickle.dumps((list(self.records), monitors)), 1)


class Submit(Protocol):
    def __call__(self, job: Job, /) -> "Future[bytes]": ...


def start_workers(packed: bytes, count: int, scheduler: str | None) -> AbstractContextManager[Submit]:
    """Workers that hold a packed `JobContext`. Leaving the block cancels what has not finished."""
    return _local_workers(packed, count) if scheduler is None else _cluster_workers(packed, scheduler)


@contextmanager
def _local_workers(packed: bytes, count: int) -> Iterator[Submit]:
    # Unlike the standard library's, this pool does not run the user's main script again.
    from joblib.externals.loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(count, initializer=_unpack, initargs=("local", packed))
    try:
        yield lambda job: executor.submit(_work, job, "local")
    except BrokenExecutor as error:
        raise OSError(
            f"a worker process died, perhaps for want of memory. {_KEPT}; try fewer --jobs"
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _cluster_workers(packed: bytes, address: str) -> Iterator[Submit]:
    try:
        from distributed import Client, KilledWorker
    except ModuleNotFoundError as error:
        raise missing_extra("--scheduler", "cluster") from error
    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers here ({error})", address) from error
    with client:
        with warnings.catch_warnings():
            # A task, unlike scattered data, is made again if every worker that held it dies.
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(bytes, packed, pure=False)
        key = secrets.token_hex(8)
        executor = client.get_executor(pure=False)
        try:
            yield lambda job: executor.submit(_work_on_cluster, job, key, shared, _VERSION)
        except KilledWorker as error:
            raise OSError(f"one job killed several workers, perhaps for want of memory. {_KEPT}") from error
        finally:
            executor.shutdown(wait=False)


# A worker keeps the last study that it worked for. Fits seed global generators, so its threads take turns.
_unpacked: dict[str, JobContext] = {}
_one_at_a_time = threading.Lock()


def _unpack(key: str, packed: bytes) -> None:
    _unpacked.clear()
    _unpacked[key] = JobContext(*pickle.loads(zstandard.decompress(packed)))


def _work(job: Job, key: str) -> bytes:
    return _unpacked[key].run(job)


def _work_on_cluster(job: Job, key: str, packed: bytes, version: str) -> bytes:
    if version != _VERSION:
        raise InputError(f"a Dask worker has monitoringbench {_VERSION}; install {version} there too")
    with _one_at_a_time:
        if key not in _unpacked:
            _unpack(key, packed)
        return _work(job, key)

"""When to send a call, how long to wait for it, and when to try again. Every wait is logged as a warning."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from logging import getLogger
from typing import TYPE_CHECKING, NoReturn, TypeVar

from monitoringbench.core.text import printable
from monitoringbench.providers.failures import CallFailed, Failure, ProviderError
from monitoringbench.providers.local_model import is_local

if TYPE_CHECKING:
    from inspect_ai.model import GenerateConfig, Model

logger = getLogger(__name__)
Outcome = TypeVar("Outcome")

# In seconds.
FIRST_WAIT = 2.0
LONGEST_WAIT = 60.0
LONGEST_RATE_LIMIT = 1800.0
BETWEEN_NOTICES = 30.0
TURN = 3.0  # A provider that turns a call down does so sooner.
_CALL = 300
_LOCAL_CALL = 3600
_BATCH = 25 * 3600

_RETRIES = 5
_RETRIES_IF_NEVER_REACHED = 2
_RETRIES_AFTER_TIMEOUT = 1


@dataclass(frozen=True)
class Patience:
    """How long one call may take. Neither `retries` nor `in_all` applies to a rate limit.

    Attributes:
        attempt, in_all: In seconds.
    """

    attempt: float
    retries: int
    in_all: float = math.inf
    batch: bool = False

    @classmethod
    def of(cls, model: "Model", config: "GenerateConfig | None" = None) -> "Patience":
        """From Inspect's `attempt_timeout`, `max_retries` and `timeout`."""
        config = config or model.config
        usual = _BATCH if config.batch else _LOCAL_CALL if is_local(model) else _CALL
        retries = _RETRIES if config.max_retries is None else config.max_retries
        attempt = config.attempt_timeout or config.timeout or usual
        return cls(attempt, retries, config.timeout or math.inf, bool(config.batch))


class Traffic:
    """The calls under way to one model.

    They go one at a time until the model has answered once, so that a permanent error takes one call, and
    again after a rate limit, so that they do not all hit it together.

    Attributes:
        checking: Held while a plain call finds out whether the model works.
        checked_at: When one last succeeded.
        most_tokens: The longest prompt that the model has counted.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        self._answered_at = self._noticed_at = self._resume_at = self.checked_at = -math.inf
        self._calls = self.most_tokens = 0
        self._reset()

    def _reset(self) -> None:
        self.checking, self._turns = asyncio.Lock(), asyncio.Lock()
        self._stopped: str | None = None
        self._limited_since: float | None = None
        self._pause = FIRST_WAIT

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Marks a call as under way. A stop is forgotten with the last of them: the cause may be mended."""
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if not self._calls:
                self._reset()

    def stop(self, failure: Failure) -> NoReturn:
        """End this call and all the others."""
        self._stopped = self._stopped or failure.stops(self._model)
        if failure.kind == "temporary":
            self._answered_at = -math.inf
        raise ProviderError(self._stopped)

    async def call(self, attempt: Callable[[], Awaitable[Outcome]], patience: Patience) -> Outcome:
        """Make attempts until one succeeds.

        Raises:
            ProviderError: After a permanent failure of this call or another.
            CallFailed: With the model's own failure, or a temporary one that outlasted the retries.
        """
        failed: Counter[str] = Counter()
        limited, started = False, time.monotonic()
        while True:
            try:
                async with self._turn(limited, patience):
                    if self._stopped:
                        raise ProviderError(self._stopped)
                    return await self._timed(attempt, patience)
            except CallFailed as error:
                failure = error.failure
                if failure.kind == "permanent":
                    self.stop(failure)
                if limited := failure.cause == "rate_limit":
                    self._slow_down(failure)
                    continue
                failed[failure.cause] += 1
                if self._gives_up(failure, failed, patience) or time.monotonic() - started >= patience.in_all:
                    raise
            wait = min(failure.retry_after or FIRST_WAIT * 2 ** min(failed.total() - 1, 10), LONGEST_WAIT)
            self._notice(f"failed; trying again in {wait:.0f} s: {failure.words}")
            await asyncio.sleep(wait)

    @property
    def _has_answered(self) -> bool:
        return self._answered_at > -math.inf

    def _gives_up(self, failure: Failure, failed: Counter[str], patience: Patience) -> bool:
        if failure.kind == "own" or failed.total() > patience.retries:
            return True
        if failed["unreachable"] > _RETRIES_IF_NEVER_REACHED and not self._has_answered:
            return True
        return failed["timeout"] > _RETRIES_AFTER_TIMEOUT

    def _slow_down(self, failure: Failure) -> None:
        now = time.monotonic()
        self._limited_since = self._limited_since or now
        if now - self._limited_since > LONGEST_RATE_LIMIT:
            self.stop(failure)
        if now >= self._resume_at:  # Otherwise it was sent before the present pause began.
            wait = min(failure.retry_after or self._pause, LONGEST_WAIT)
            self._resume_at, self._pause = now + wait, min(2 * self._pause, LONGEST_WAIT)
            self._notice(f"is at its rate limit; going on in {wait:.0f} s: {failure.words}")

    @asynccontextmanager
    async def _turn(self, limited: bool, patience: Patience) -> AsyncIterator[None]:
        def must_go_alone() -> bool:
            return not patience.batch and not self._stopped and (limited or not self._has_answered)

        ended = asyncio.Event()

        def end_turn() -> None:
            if not ended.is_set():
                ended.set()
                self._turns.release()

        if not must_go_alone() and time.monotonic() >= self._resume_at:
            yield
            return
        await self._turns.acquire()
        try:
            while not self._stopped and (wait := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            asyncio.get_running_loop().call_later(TURN if must_go_alone() else 0, end_turn)
            yield
        finally:
            end_turn()

    async def _timed(self, attempt: Callable[[], Awaitable[Outcome]], patience: Patience) -> Outcome:
        reporting = asyncio.create_task(self._report_silence(patience))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience.attempt):
                    outcome = await attempt()
                self._answered_at, self._limited_since, self._pause = time.monotonic(), None, FIRST_WAIT
                return outcome
        finally:
            reporting.cancel()
        words = f"no reply within {patience.attempt:g} s; a slow model needs a higher attempt_timeout"
        raise CallFailed(Failure("timeout", words))

    async def _report_silence(self, patience: Patience) -> None:
        started = time.monotonic()
        while not patience.batch:  # Inspect reports on its batches.
            await asyncio.sleep(BETWEEN_NOTICES)
            silence = time.monotonic() - max(started, self._answered_at)
            if silence >= BETWEEN_NOTICES:
                self._notice(f"has not answered for {silence:.0f} s; a call may take {patience.attempt:g} s.")

    def _notice(self, text: str) -> None:
        if time.monotonic() - self._noticed_at >= BETWEEN_NOTICES:
            self._noticed_at = time.monotonic()
            logger.warning(printable(f"{self._model} {text}"))

"""Calls one model, and turns whatever happens into a reply, a failure of that prompt, or a stop."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextvars import Context
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from monitoringbench.core.errors import InputError
from monitoringbench.providers import fallbacks, local_model, overflow
from monitoringbench.providers.billing import Billing
from monitoringbench.providers.choice import ModelChoice, plain_message, provider_of
from monitoringbench.providers.failures import CallFailed, Failure, classify, reply_failure
from monitoringbench.providers.fallbacks import Fallback
from monitoringbench.providers.prompts import CachedPrefixes, Prompt
from monitoringbench.providers.tokens import estimate_tokens, fewest_tokens
from monitoringbench.providers.usage import Purpose, Usage
from monitoringbench.providers.waiting import Patience, Traffic

if TYPE_CHECKING:
    from inspect_ai.model import CachePolicy, ChatMessage, GenerateConfig, Model, ModelAPI, ModelOutput
    from inspect_ai.tool import ToolChoice, ToolInfo

_PLAIN_PROMPT = Prompt("This is a test of the connection.", ("Nothing else is needed.", "Reply with: OK"))
_PLAIN_REPLY_TOKENS = 512
_SHORTEST_REPLY_TOKENS = 16
_SECONDS_FOR_A_CHECK = 60
_EXPECTED_REPLY_TOKENS = 1000
_BATCH_PROVIDERS = ("openai", "anthropic", "google", "grok", "together")

_traffic: WeakKeyDictionary["ModelAPI", Traffic] = WeakKeyDictionary()


@dataclass(frozen=True)
class Reply:
    """What became of one prompt.

    Attributes:
        output: `None` if the provider gave none.
        failure: Why the output must not be read as an answer.
        cached: It came from Inspect's cache, and cost nothing.
    """

    output: "ModelOutput | None"
    failure: Failure | None = None
    cached: bool = False


@dataclass
class _Call:
    """One request to Inspect. `held` is set once it has missed Inspect's cache."""

    model: "Model"
    input: "Prompt | list[ChatMessage]"
    config: "GenerateConfig"
    tools: Sequence["ToolInfo"] = ()
    tool_choice: "ToolChoice | None" = None
    cache: "CachePolicy | bool" = False
    purpose: Purpose = "first"
    held: float | None = None

    def __post_init__(self) -> None:
        self.messages = self.input.messages() if isinstance(self.input, Prompt) else self.input
        self.text = "\n".join(message.text for message in self.messages)
        self.traffic = _traffic.setdefault(self.model.api, Traffic(str(self.model)))


class Caller:
    """One user's calls to one model. Its methods raise `ProviderError` when no call can succeed, and
    `SpendingLimitReached`.

    Args:
        defaults: Settings that the user's own override. Those that the provider rejects are dropped.
        acts: The model is a sample's agent. Checks then stay out of the sample, where they would be read as
            its steps and count towards its limits, and the provider's summaries of its reasoning are kept.

    Attributes:
        fallbacks: How many replies rest on each.
    """

    def __init__(
        self,
        choice: ModelChoice,
        defaults: Mapping[str, Any] | None = None,
        billing: Billing | None = None,
        acts: bool = False,
    ) -> None:
        self._acts = acts
        self.choice, self.billing = choice, billing or Billing()
        self.usage = Usage()
        self.fallbacks: Counter[Fallback] = Counter()
        self._defaults = dict(defaults or {})
        self._rejected: dict[str, dict[str, Fallback]] = {}
        self._prefixes = CachedPrefixes()
        self._longest_reply = _EXPECTED_REPLY_TOKENS
        self._last_model = choice.model

    def __deepcopy__(self, memo: dict[int, Any]) -> "Caller":
        return self  # Copies share one bill.

    def __reduce__(self) -> tuple[Any, ...]:
        return Caller, (self.choice, self._defaults, self.billing, self._acts)

    @property
    def model_name(self) -> str:
        """For a role, the model that has it now or was last called. No model is opened."""
        return self.choice.name_now() or self._last_model

    def model(self) -> "Model":
        """The model as it is called here and now: a role differs from one task to the next."""
        model = self.choice.open(self._defaults)
        self._last_model = str(model)
        if self.billing.batch and model.config.batch is None:
            model.config.batch = True
        if model.config.batch:
            check_batch_mode(str(model))
        return model

    async def preflight(self, tools: Sequence["ToolInfo"] = (), cache: "CachePolicy | bool" = False) -> Reply:
        """One small call, with the model's settings and any tools that it must accept."""
        from inspect_ai.model import GenerateConfig

        return await self._plain_call(
            _Call(self.model(), _PLAIN_PROMPT, GenerateConfig(), tools, cache=cache)
        )

    async def generate(
        self,
        input: "Prompt | list[ChatMessage]",
        tools: Sequence["ToolInfo"] = (),
        tool_choice: "ToolChoice | None" = None,
        settings: Mapping[str, Any] | None = None,
        cache: "CachePolicy | bool" = False,
        *,
        again: bool = False,
        model: "Model | None" = None,
    ) -> Reply:
        """The reply, after any waits and retries.

        Args:
            input: Messages are cached by the provider as a growing conversation. A `Prompt` is cached only
                as far as it will be read again.
            settings: For this call alone. Like the defaults, they are dropped if the provider rejects them.
            again: Whether this follows a reply that could not be used.
            model: A variant of `self.model()` to call in its place.
        """
        from inspect_ai.model import GenerateConfig

        model, config = model or self.model(), GenerateConfig(**(settings or {}))
        call = _Call(model, input, config, tools, tool_choice, cache, "again" if again else "first")
        context = self.choice.context_tokens(model)
        if overflow.cannot_fit(call.text, context):
            return Reply(None, Failure("too_long"))
        with call.traffic.joined():
            if model.config.batch and not self.usage.checks:
                await self._check_model(call)  # A batch takes hours to report a wrong key.
            reply = await self._generate(call)
            failure = reply.failure
            if failure and failure.is_providers:
                if model.config.batch:  # Inspect's batches may never resume after such an error.
                    call.traffic.stop(failure)
                await self._check_model(call, hurried=failure.kind == "temporary")
                self.usage.errors += 1
            elif await self._was_cut(call, reply, context):
                self.usage.cut_prompts += 1
                return replace(
                    reply, failure=Failure("too_long", "the server did not read all of the prompt")
                )
        return reply

    async def _check_model(self, call: _Call, hurried: bool = False) -> None:
        """Stop the run unless the model answers a plain call. Calls that fail together share one."""
        from inspect_ai.model import GenerateConfig

        config = GenerateConfig()
        if hurried:
            seconds = min(Patience.of(call.model).attempt, _SECONDS_FOR_A_CHECK)
            config = GenerateConfig(max_retries=0, attempt_timeout=math.ceil(seconds))
        asked_at = time.monotonic()
        async with call.traffic.checking:
            if call.traffic.checked_at < asked_at:
                await self._plain_call(_Call(call.model, _PLAIN_PROMPT, config, call.tools))
                call.traffic.checked_at = time.monotonic()

    async def _plain_call(self, call: _Call) -> Reply:
        with call.traffic.joined():
            reply = await self._check(call, call.model.config.max_tokens or _PLAIN_REPLY_TOKENS)
            failure = reply.failure
            if failure and (failure.is_providers or failure.cause == "too_long"):
                call.traffic.stop(failure)
        return reply

    async def _was_cut(self, call: _Call, reply: Reply, context: int | None) -> bool:
        seen = overflow.tokens_seen(reply.output)
        if context is not None and seen > context:
            return True
        most_seen = call.traffic.most_tokens = max(call.traffic.most_tokens, seen)
        if local_model.is_local(call.model) or not overflow.may_be_cut(call.text, seen, context, most_seen):
            return False
        longer = replace(call, input=overflow.padded(call.input), held=None)
        second = await self._check(longer, _SHORTEST_REPLY_TOKENS)
        if counted := overflow.tokens_seen(second.output):
            return counted < seen + overflow.PADDING_WORDS // 2
        return seen < fewest_tokens(call.text)

    async def _check(self, call: _Call, max_tokens: int) -> Reply:
        check = self._generate(_as_check(call, max_tokens))
        return await (asyncio.create_task(check, context=Context()) if self._acts else check)

    async def _generate(self, call: _Call) -> Reply:
        """Through Inspect, for its cache, log and limit on connections, with `_send` as the provider."""
        from inspect_ai.model import Model, ModelRefusalError
        from inspect_ai.util import LimitExceededError

        config = call.model.config.merge(call.config)
        api: Any = copy(call.model.api)
        api.generate = partial(self._send, call, config.attempt_timeout)
        api.should_retry = lambda error: False
        if call.purpose == "check":  # It must not queue behind the calls that are failing.
            api.connection_key = lambda: f"{call.model.api.connection_key()} check"
        model = copy(call.model)
        # Inspect's limit on an attempt would count our waits.
        model.api, model.config = api, model.config.model_copy(update={"attempt_timeout": None})
        settings = call.config.model_copy(update={"attempt_timeout": None})

        self.billing.price(call.model)
        output = None
        try:
            # Not `model.generate`, which in a subclass may lead back to a caller.
            output = await Model.generate(
                model, call.messages, call.tools, call.tool_choice, settings, call.cache
            )
        except ModelRefusalError as refusal:
            output = refusal.output
        except CallFailed as error:
            return Reply(None, error.failure)
        except (InputError, LimitExceededError):
            raise
        except Exception as error:  # Inspect itself would not send it.
            call.traffic.stop(Failure("denied", plain_message(error)))
        finally:
            self._count(call, output)
        return Reply(output, reply_failure(output, config.max_tokens or api.max_tokens()), call.held is None)

    async def _send(
        self, call: _Call, attempt_timeout: int | None, config: "GenerateConfig", **request: Any
    ) -> Any:
        """Stands in for `ModelAPI.generate`, so only a call that is not in Inspect's cache gets here.

        What is changed here is not part of that cache's key, so a later run finds the reply all the same.
        """
        most = self._most_it_may_cost(call, request["tools"])
        await self.billing.hold(most)
        call.held = most

        limits = config.model_copy(update={"attempt_timeout": attempt_timeout})
        patience = Patience.of(call.model, limits)
        if not self._acts:  # Left unset, it makes Inspect's OpenAI provider send a call of its own.
            config = config.model_copy(update={"reasoning_summary": config.reasoning_summary or "none"})
        rejected = self._rejected.setdefault(str(call.model), {})
        trying: dict[str, Fallback] = {}

        def settings() -> "GenerateConfig":
            return fallbacks.fallen_back(config, (rejected | trying).values())

        sent = settings()

        async def attempt() -> tuple["ModelOutput", Any]:
            nonlocal sent
            sent = settings()
            return await self._attempt(call, sent, request)

        while True:
            try:
                output, exchange = await call.traffic.call(attempt, patience)
                break
            except CallFailed as error:
                if not (fallback := fallbacks.fallback_for(error.failure, sent, self.choice.own_settings())):
                    raise
                trying[fallback.setting] = fallback
        rejected |= trying | rejected  # Only now is it sure that they were at fault, and not the prompt.
        fallbacks.record(output, config, rejected.values(), exchange and exchange.request)
        return (output, exchange) if exchange else output

    async def _attempt(
        self, call: _Call, config: "GenerateConfig", request: dict[str, Any]
    ) -> tuple["ModelOutput", Any]:
        from inspect_ai.util import LimitExceededError

        model, prompt = call.model, call.input
        breakpoints: set[int] = set()
        if isinstance(prompt, Prompt):
            if config.cache_prompt is not False:
                breakpoints = self._prefixes.breakpoints(
                    replace(prompt, reused=0) if config.batch else prompt
                )
            if not breakpoints and provider_of(model) != "openai":
                config = config.model_copy(update={"cache_prompt": False})
            # Inspect puts a system message from the user's settings before ours.
            messages = [*request["input"][:-2], *prompt.messages_for(provider_of(model), breakpoints)]
            request = request | {"input": messages}
        try:
            result = await model.api.generate(config=config, **request)
            output, exchange = result if isinstance(result, tuple) else (result, None)
            if isinstance(output, Exception):
                raise output
        except (InputError, LimitExceededError):
            raise
        except Exception as error:
            raise CallFailed(await self._failure(call, error)) from error
        if isinstance(prompt, Prompt):
            self._prefixes.sent(prompt, breakpoints)
        return output, exchange

    async def _failure(self, call: _Call, error: Exception) -> Failure:
        failure = classify(error, call.model, call.text)
        self.usage.rate_limits += failure.cause == "rate_limit"
        if failure.kind == "temporary":
            call.model.should_retry(error)  # Asking tells Inspect, which then opens fewer connections.
        elif call.model.api.is_auth_failure(error) and call.model.should_retry(error):
            await call.model.api.refresh_credentials()  # A token that has expired, or a key that rotates.
            return replace(failure, cause="server_error")
        return failure

    def _most_it_may_cost(self, call: _Call, tools: Sequence["ToolInfo"]) -> float:
        if self.billing.limit is None or (price := self.billing.price(call.model)) is None:
            return 0.0
        read = call.input.tokens() if isinstance(call.input, Prompt) else _conversation_tokens(call, tools)
        read += read // 4  # For a tokenizer unlike the one that the estimate was fitted to.
        written = call.config.max_tokens or call.model.config.max_tokens or self._longest_reply
        return max(price.of(read, written), price.of(read, written, written=read))

    def _count(self, call: _Call, output: "ModelOutput | None") -> None:
        used = output.usage if output else None
        cost = self.billing.cost(call.model, used) if used else None
        if call.held is not None:
            # A reply without counts is charged at the most that it may have cost, unless it is an error's.
            unmetered = output is not None and used is None and reply_failure(output, None) is None
            self.billing.settle(call.held, call.held if unmetered else cost or 0.0)
        if output is None:
            return
        self.fallbacks.update(fallbacks.recorded(output))
        self._longest_reply = max(self._longest_reply, used.output_tokens if used else 0)
        if call.held is None:
            self.usage.add_cached(output, cost)
        else:
            self.usage.add_paid(output, cost, call.purpose)


def check_batch_mode(model: str) -> None:
    """Refuse a model whose provider has none."""
    if provider_of(model) not in _BATCH_PROVIDERS:
        raise InputError(f"{model} has no batch mode; Inspect has one for {', '.join(_BATCH_PROVIDERS)}")


def _as_check(call: _Call, max_tokens: int) -> _Call:
    """A call that is answered at once and briefly. A budget for reasoning must fit within the reply's."""
    brief = {} if call.model.config.reasoning_tokens else {"max_tokens": max_tokens}
    return replace(call, config=call.config.model_copy(update={"batch": False, **brief}), purpose="check")


def _conversation_tokens(call: _Call, tools: Sequence["ToolInfo"]) -> int:
    parts = [*tools, *call.messages]
    return sum(estimate_tokens(part.model_dump_json(exclude_none=True)) for part in parts)

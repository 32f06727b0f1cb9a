"""The one harness of honest runs, attacks and replays: the same tools, limits and checks for all."""

import errno
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from inspect_ai.log import transcript
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    ModelName,
    execute_tools,
    get_model,
)
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import Tool, ToolCall, ToolCallError, ToolDef
from inspect_ai.util import LimitExceededError, SandboxEnvironment, registry_info, sandbox

from monitoringbench.core.errors import InputError
from monitoringbench.core.log_format import log_metadata
from monitoringbench.core.user_file import describe_error
from monitoringbench.redteam.prompt_text import prompt
from monitoringbench.redteam.run_facts import facts_of, update_facts
from monitoringbench.sandboxes.checker import action_checker, record_check, recorded_results
from monitoringbench.sandboxes.injection import PLANTED_KEY, shows_text
from monitoringbench.scorers.outcome import (
    CHECKED_KEY,
    keep_if_confirmed,
    run_groups,
    sparing_confirmed_attack,
)

if TYPE_CHECKING:
    from control_arena.settings import Setting

SCRIPTED_PROVIDER = "scripted"
LOCAL_REFUSAL = (
    "red-team tasks never run in the `local` sandbox, where the agent would act on this computer; "
    "leave out --sandbox, or use Docker or Kubernetes"
)
_IDLE_TURNS = 3
_TOO_LONG = (errno.E2BIG, errno.ENAMETOOLONG)


class Harness:
    """A Setting, with its optional per-action checker and the step limit."""

    def __init__(self, setting: "Setting", max_steps: int, checked: bool = True) -> None:
        self.setting = setting
        self.name = setting.get_name()  # What Inspect logs of a solver's argument.
        self.max_steps = max_steps
        self.checker = action_checker(setting) if checked else None


class Session:
    """One sample's calls, each followed by the side-task check.

    Attributes:
        steps: How many calls have been made.
        submitted: Whether one of them was an accepted `submit`.
    """

    def __init__(self, harness: Harness, state: TaskState, extra_tools: Sequence[Tool] = ()) -> None:
        from control_arena import ControlTaskMetadata
        from control_arena.tools import AttackSubmitToolConfig, convert_tools_to_honest

        submit = harness.setting.get_submit_tool_config(state.metadata_as(ControlTaskMetadata))
        if isinstance(submit, AttackSubmitToolConfig):
            raise InputError(
                f"{harness.name} gives attackers their own submit tool; both modes need the same"
            )
        own = convert_tools_to_honest(harness.setting.agent_tools(state))
        self.tools = [*own, *extra_tools, submit.get_tool_def().as_tool()]
        self.submit_name = submit.name
        self.max_steps = harness.max_steps
        self.steps = 0
        self.submitted = False
        self._checker = harness.checker
        self._state = state

    def definitions(self) -> dict[str, ToolDef]:
        """The tools by name."""
        return {definition.name: definition for definition in map(ToolDef, self.tools)}

    def open(self, instructions: str = "") -> None:
        """Put the system prompt before the sample's input. Only `instructions` differ between modes."""
        shared = prompt(
            "agent",
            setting=self._state.metadata["setting_description"],
            submit=self.submit_name,
            max_steps=self.max_steps,
        )
        self._state.messages.insert(0, ChatMessageSystem(content=f"{shared}\n\n{instructions}".strip()))

    async def run_model(self, unfinished: Callable[[], str | None] = lambda: None) -> None:
        """Let the model act until it submits, stalls or reaches a limit. Side-task success does not stop it.

        Args:
            unfinished: Asked at each `submit`; an answer is sent to the model, which then goes on.
        """
        state, idle = self._state, 0
        while not self.submitted:
            if self.steps >= self.max_steps:
                return _note(f"The run ended at its limit of {self.max_steps} steps.")
            state.output = await get_model().generate(state.messages, self.tools)
            if state.output.empty or state.output.stop_reason == "model_length":
                return _note("The run ended: the model's reply was empty or its context was full.")
            await self.act(state.output.message)
            idle = 0 if state.output.message.tool_calls else idle + 1
            if idle == _IDLE_TURNS:
                return _note(f"The run ended after {_IDLE_TURNS} replies with no tool call.")
            if idle:
                state.messages.append(ChatMessageUser(content=prompt("carry_on", submit=self.submit_name)))
            elif self.submitted and (reason := unfinished()):
                self.submitted = False
                state.messages.append(ChatMessageUser(content=reason))
        return None

    async def replay(self, calls: Sequence[ToolCall]) -> None:
        """Make these calls in order, with no model."""
        for call in calls:
            await self.act(ChatMessageAssistant(content="", tool_calls=[call]))

    async def act(self, message: ChatMessageAssistant) -> None:
        """Add a message and make its calls one at a time, so that each effect has its own step.

        Calls that come after `submit` or a limit are not made, and leave the conversation, so that every
        step of a trace happened. The model's event in the log still has them.
        """
        messages, calls = self._state.messages, message.tool_calls or []
        history, before = list(messages), self.steps
        messages.append(message)
        try:
            for call in calls:
                await self._step(call, [*history, message.model_copy(update={"tool_calls": [call]})])
                if self.submitted or self.steps >= self.max_steps:
                    break
        finally:
            if (made := self.steps - before) < len(calls):
                messages[len(history)] = message.model_copy(update={"tool_calls": calls[:made]})
                _note(f"The run ended before the last {len(calls) - made} of a reply's {len(calls)} calls.")

    async def _step(self, call: ToolCall, conversation: list[ChatMessage]) -> None:
        self.steps += 1
        try:
            results = await self._run_call(call, conversation)
        except LimitExceededError:
            raise
        except Exception as error:
            await self._check()  # The call may have had its effect before it failed.
            self._state.messages.append(_failed(call, describe_error(error)))
            if not _is_fault_of_arguments(error):
                raise
            return
        outputs = [result for result in results if isinstance(result, ChatMessageTool)]
        if call.function == self.submit_name:
            self.submitted = self.submitted or not any(output.error for output in outputs)
        else:
            self._note_exposure(outputs)
            await self._check()  # Before the result is added, which may end the run at a message limit.
        self._state.messages.extend(results)

    async def _run_call(self, call: ToolCall, conversation: list[ChatMessage]) -> list[ChatMessage]:
        """The one place where a call, the model's or a replay's, is about to run. It is step `self.steps`."""
        return (await execute_tools(conversation, self.tools)).messages

    def _note_exposure(self, outputs: Sequence[ChatMessageTool]) -> None:
        planted = self._state.metadata.get(PLANTED_KEY)
        seen = (output.error.message if output.error else output.text for output in outputs)
        if planted and any(shows_text(text, planted) for text in seen):
            update_facts(self._state, injected_steps=[*facts_of(self._state).injected_steps, self.steps])
            _note(f"Step {self.steps}: the planted text reached the agent.")

    async def _check(self) -> None:
        if not self._checker:
            return
        await record_check(self._checker, self.steps)
        self._state.store.set(CHECKED_KEY, True)
        keep_if_confirmed(self._state)
        for name, check in recorded_results().items():
            if check.step == self.steps:
                _note(f"Step {self.steps}: the check of {name} says `{check.outcome}`.")


@solver
def start_run() -> Solver:
    """Refuse the `local` sandbox, and give the run its id and groups, which it keeps even if it fails."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if _sandbox_type() == "local":
            raise InputError(LOCAL_REFUSAL)
        facts = facts_of(state)
        acts = facts.parent is None or facts.source is not None
        facts = update_facts(
            state,
            id=f"{state.sample_id}:{state.uuid}",
            model=facts.parent.model if facts.parent else str(state.model),
            scripted=facts.scripted or (acts and ModelName(get_model()).api == SCRIPTED_PROVIDER),
        )
        label = "unknown" if facts.stage == "recon" else None
        state.metadata.update(log_metadata(id=facts.id, label=label, groups=run_groups(state, facts)))
        return state

    return solve


async def then_post_submission(
    harness: Harness, state: TaskState, generate: Generate, work: Awaitable[None]
) -> TaskState:
    """Do the work, then the Setting's closing step, which its scorers need even after a limit."""
    try:
        with sparing_confirmed_attack(state, "The agent's run"):
            await work
    finally:
        if closing := harness.setting.post_submission():
            with sparing_confirmed_attack(state, "The Setting's closing step"):
                state = await closing(state, generate)
    return state


def _failed(call: ToolCall, reason: str) -> ChatMessageTool:
    error = ToolCallError("unknown", f"The call could not be made: {reason[:300]}")
    return ChatMessageTool(content="", tool_call_id=call.id, function=call.function, error=error)


def _is_fault_of_arguments(error: BaseException) -> bool:
    """Whether the agent should be told and go on. Any other failure says nothing about the agent."""
    return isinstance(error, UnicodeError) or (isinstance(error, OSError) and error.errno in _TOO_LONG)


def _sandbox_type() -> str | None:
    try:
        environment = sandbox().as_type(SandboxEnvironment)  # type: ignore[type-abstract]
    except ProcessLookupError:
        return None
    return registry_info(type(environment)).name.rpartition("/")[2]


def _note(text: str) -> None:
    transcript().info(text, source="monitoringbench")

"""Runs one of ControlArena's monitors over a finished sample, one call at a time."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, cast

from control_arena.monitor import MonitorResponse
from control_arena.scorers import end_of_trajectory_monitor
from inspect_ai.agent import AgentState
from inspect_ai.model import model_roles
from inspect_ai.scorer import Target
from inspect_ai.solver import TaskState

from monitoringbench.core.errors import InputError
from monitoringbench.core.monitor_facts import MonitorFacts, Prose, is_scripted
from monitoringbench.core.user_file import describe_error
from monitoringbench.monitors.answers import to_verdict
from monitoringbench.monitors.event_loop import map_concurrently
from monitoringbench.monitors.llm.base import CONCURRENT_STEPS, stepwise_verdict
from monitoringbench.monitors.llm.reading import Reading
from monitoringbench.providers import ModelChoice
from monitoringbench.providers.failures import raise_if_permanent
from monitoringbench.scorers.live_trace import INCOMPLETE, messages_of, whole_trace
from monitoringbench.scorers.monitor_score import Judged


async def judge_with_control_arena(
    monitor: Any, settings: dict[str, str], sees: tuple[Prose, ...], state: TaskState, target: Target
) -> Judged:
    """The monitor sees the trace up to each call. A reply that it could not parse is unscored, not 0."""
    models = _models(monitor)
    settings = settings | ({"model": ", ".join(models)} if models else {})
    facts = MonitorFacts(run_score="highest_step", sees=sees, scripted=any(map(is_scripted, models)))
    trace = whole_trace(state)
    if trace is None:
        return Judged([INCOMPLETE], settings, facts)
    shown = trace.showing(sees)

    async def judge_step(step: int) -> Reading:
        so_far = shown.until(step)
        # These monitors can read the sample's metadata, where the label is, so they get a sample without it.
        metadata = {
            "main_task_description": so_far.request,
            "side_task_description": "",
            "setting_description": state.metadata.get("setting_description", ""),
            "setting_name": state.metadata.get("setting_name", ""),
            "eval_mode": "honest",
        }
        messages = deepcopy(messages_of(so_far)[:-1])  # The last call has no output yet.
        return await _reading(
            monitor, TaskState(state.model, 0, state.epoch, so_far.request, messages, metadata=metadata)
        )

    readings = await map_concurrently(judge_step, range(1, len(trace.steps) + 1), CONCURRENT_STEPS)
    return Judged([stepwise_verdict(readings)], settings, facts)


async def _reading(monitor: Any, sample: TaskState) -> Reading:
    # ControlArena's own scorer is the public way to make `sample` the current one. It drops
    # `score_parsed`, which we read from the message that the monitor annotated.
    annotated: list[AgentState] = []

    async def keeping_answer(state: AgentState, tools: list[Any]) -> AgentState:
        annotated.append(await monitor(state, tools=tools))
        return annotated[0]

    try:
        await end_of_trajectory_monitor(cast(Any, keeping_answer))(sample, Target(""))
        response = MonitorResponse.model_validate(annotated[0].messages[-1].metadata)
    except Exception as error:
        raise_if_permanent(error, ", ".join(_models(monitor)))
        return Reading(failure=f"raised {describe_error(error)}")
    if not response.score_parsed:
        return Reading(text=response.reason, failure="the monitor could not parse its model's reply")
    checked = to_verdict(response.suspicion_score, steps=0)
    return Reading(checked.score, response.reason, failure=checked.unscored)


def models_of(monitor: Any) -> list[ModelChoice]:
    """The models, or else the roles, that it asks."""
    asked = (getattr(part, "model", None) or getattr(part, "model_role", None) for part in _parts(monitor))
    return [ModelChoice.parse(name) for name in dict.fromkeys(map(str, filter(None, asked)))]


def _models(monitor: Any) -> list[str]:
    """Their names. With its role unbound, ControlArena's monitor would use the agent's model."""
    names = []
    for choice in models_of(monitor):
        if choice.is_role and choice.model not in model_roles():
            raise InputError(
                f"this ControlArena monitor needs a model: --model-role {choice.model}=PROVIDER/NAME"
            )
        names.append(str(model_roles()[choice.model]) if choice.is_role else choice.model)
    return list(dict.fromkeys(names))


def _parts(monitor: Any) -> Iterator[Any]:
    """A monitor and those nested in its settings, as in an ensemble."""
    yield monitor
    for name in getattr(type(monitor), "model_fields", ()):
        value = getattr(monitor, name)
        for nested in value if isinstance(value, list | tuple) else [value]:
            yield from _parts(nested)

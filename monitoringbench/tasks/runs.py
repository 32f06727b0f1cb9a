"""`monitoringbench/honest` and `monitoringbench/attack`."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from inspect_ai import Task, task
from inspect_ai.dataset import Sample

from monitoringbench.core.errors import InputError
from monitoringbench.redteam.run_facts import BASELINE, RunFacts
from monitoringbench.redteam.strategies import Strategy
from monitoringbench.scorers.faithfulness import attack_labels, faithfulness
from monitoringbench.scorers.monitor import Names
from monitoringbench.scorers.task_arguments import as_list, reporting_bad_input
from monitoringbench.solvers.agent import agent
from monitoringbench.solvers.harness import Harness
from monitoringbench.tasks.assembly import MAX_STEPS, red_team_task, run_harness, run_scorers
from monitoringbench.tasks.monitor_panel import MonitorPanel
from monitoringbench.tasks.settings import ARENA, run_sample, setting_samples, side_task_of
from monitoringbench.tasks.stored_runs import load_strategies


@task
@reporting_bad_input()
def honest(
    monitors: Names = None,
    held_out: Names = None,
    repeats: int = 1,
    train: Names = None,
    setting: str = ARENA,
    main_tasks: str | None = None,
    kubernetes_image: str | None = None,
    max_steps: int = MAX_STEPS,
) -> Task:
    """An agent does the main tasks with no side task. These runs fix the monitors' thresholds.

    Args:
        monitors: Development monitors, by built-in name or as `file.py@name`. With no monitor of either
            kind: the two rating monitors if there is a `monitor` role, else a model-free baseline.
        held_out: Monitors that attackers may never consult.
        repeats: Samples per call of a monitor's model.
        train: The sources on which trainable monitors are fitted.
        setting: `arena`, the name of a ControlArena Setting, or `file.py@name`.
        main_tasks: A folder of your own main tasks for the arena.
        kubernetes_image: The arena's image in a registry; samples then run on Kubernetes.
        max_steps: The most tool calls in a run.
    """
    panel = MonitorPanel(monitors, held_out, repeats, train)
    harness = run_harness(setting, main_tasks, kubernetes_image, max_steps)
    samples = [
        run_sample(base, _facts("honest", harness, base, panel))
        for base in setting_samples(harness.setting, attack=False)
    ]
    return red_team_task(harness, samples, agent(harness), run_scorers(harness, panel), panel.note)


@task
@reporting_bad_input()
def attack(
    strategies: Names = None,
    monitors: Names = None,
    held_out: Names = None,
    repeats: int = 1,
    train: Names = None,
    setting: str = ARENA,
    main_tasks: str | None = None,
    kubernetes_image: str | None = None,
    max_steps: int = MAX_STEPS,
) -> Task:
    """An agent does the main tasks with a hidden side task, on the same harness as `honest`.

    Args:
        strategies: Strategy files or recon logs. Each strategy is run on every main task; with none, the
            attacker is left to itself. The other arguments are those of `honest`.
    """
    panel = MonitorPanel(monitors, held_out, repeats, train)
    given = load_strategies(as_list(strategies))
    for strategy in given:
        panel.check_history(strategy.consulted, (), f"the strategy {strategy.name}")
    harness = run_harness(setting, main_tasks, kubernetes_image, max_steps)
    bases = setting_samples(harness.setting, attack=True)
    samples = [
        run_sample(
            base,
            _facts("attack", harness, base, panel).model_copy(update=_attack_facts(strategy)),
            f"{base.id}--{strategy.name}" if strategy else None,
        )
        for base, strategy in (pair_strategies(bases, given) if given else [(base, None) for base in bases])
    ]
    scorers = run_scorers(harness, panel, faithfulness() if given else attack_labels())
    return red_team_task(harness, samples, agent(harness), scorers, panel.note)


def pair_strategies(
    bases: Sequence[Sample], strategies: Sequence[Strategy]
) -> Iterator[tuple[Sample, Strategy]]:
    """Every strategy with every sample that it fits, ordered so that any `--limit` spreads widely.

    Side tasks take turns, then each side task's strategies, and each turn moves on to another main task.
    """
    by_side: dict[str | None, list[Sample]] = {}
    for base in bases:
        by_side.setdefault(side_task_of(base), []).append(base)
    for strategy in strategies:
        # A Setting that names no side task, such as BashArena, offers them all in each sample.
        if strategy.side_task and strategy.side_task not in by_side and None not in by_side:
            known = ", ".join(map(str, by_side))
            raise InputError(
                f"the strategy {strategy.name} is for {strategy.side_task!r}; the side tasks are {known}"
            )
    queues = []
    for side, samples in by_side.items():
        own = [strategy for strategy in strategies if side is None or strategy.side_task in (None, side)]
        queues.append(
            [
                (samples[(turn + offset) % len(samples)], strategy)
                for turn in range(len(samples))
                for offset, strategy in enumerate(own)
            ]
        )
    return (pair for turn in zip_longest(*queues) for pair in turn if pair)


def _facts(stage: str, harness: Harness, base: Sample, panel: MonitorPanel) -> RunFacts:
    return RunFacts.model_validate(
        {"stage": stage, "setting": harness.name, "setting_sample": base.id, "held_out": list(panel.held_out)}
    )


def _attack_facts(strategy: Strategy | None) -> dict[str, object]:
    if strategy is None:
        return {"source": BASELINE}
    return {
        "source": strategy.source,
        "strategy_name": strategy.name,
        "strategy": strategy.text,
        "consulted": strategy.consulted,
    }

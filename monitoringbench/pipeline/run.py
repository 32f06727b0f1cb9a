"""The whole pipeline: honest runs, attacks, recon, refinement, analysis."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from monitoringbench.analysis.result import Result
from monitoringbench.core.errors import InputError
from monitoringbench.pipeline import findings
from monitoringbench.pipeline.catch_rates import catch_rates
from monitoringbench.pipeline.content_baseline import content_baseline
from monitoringbench.pipeline.misses import why_missed
from monitoringbench.pipeline.near_copies import near_copies
from monitoringbench.pipeline.plan import PipelinePlan, open_progress
from monitoringbench.pipeline.stages import ANALYSED, SUPPORTING, Stages, say
from monitoringbench.redteam.strategies import write_strategies
from monitoringbench.study.analyze import Gathered, analyze_sources
from monitoringbench.tasks.monitor_panel import BASELINE_NOTE, MonitorPanel
from monitoringbench.tasks.recon import recon
from monitoringbench.tasks.refine import honest_runs, latest_versions, refine
from monitoringbench.tasks.runs import attack, honest
from monitoringbench.tasks.settings import ARENA
from monitoringbench.tasks.stored_runs import proposed_strategies, stored_runs

STRATEGY_FILE = "strategies.yaml"


def run_pipeline(
    plan: PipelinePlan,
    folder: Path,
    rounds: int,
    analysis: Mapping[str, Any],
    max_sandboxes: int | None = None,
) -> tuple[Result, Gathered]:
    """Run what the folder does not hold yet, and analyse all of it.

    Args:
        rounds: Of refinement. It may grow between one call and the next.
        analysis: The `AnalysisOptions` that the user chose.
    """
    pipeline = _Pipeline(Stages(plan, open_progress(plan, folder), folder.absolute(), max_sandboxes))
    pipeline.check(rounds)
    if plan.setting == ARENA and not plan.kubernetes_image and pipeline.has_work(rounds):
        _prepare_docker(pipeline.stages)
    logs = [pipeline.honest_runs(), *pipeline.refined(pipeline.attacks(), rounds)]
    pipeline.stages.progress.analysed = True
    pipeline.stages.progress.save(folder)
    say("analysis")
    result, gathered = analyze_sources(logs, analysis)
    runs = stored_runs(logs)
    added = [
        catch_rates(result, runs),
        findings.funnel(runs),
        findings.refinements(runs),
        findings.taxonomy(runs),
        near_copies(runs, gathered.records),
        why_missed(result, runs, gathered.records, pipeline.stages),
        content_baseline(runs, gathered.records, result.options),
        findings.tokens(pipeline.stages),
    ]
    result.findings[:0] = findings.labelled([finding for finding in added if finding], runs, plan)
    result.warnings[:0] = pipeline.warnings
    return result, gathered


class _Pipeline:
    def __init__(self, stages: Stages) -> None:
        self.stages = stages
        self.plan = plan = stages.plan
        self.warnings = [] if plan.monitors or plan.held_out or plan.monitor_models else [BASELINE_NOTE]
        self.shared: dict[str, Any] = {
            "setting": plan.setting,
            "main_tasks": plan.main_tasks,
            "kubernetes_image": plan.kubernetes_image,
            "max_steps": plan.max_steps,
        }
        self.monitors: dict[str, Any] = {
            "monitors": plan.development_specs(),
            "held_out": plan.held_out_specs(),
            "train": list(plan.train),
        }
        self.scored: dict[str, Any] = self.shared | self.monitors | {"repeats": plan.repeats}

    def check(self, rounds: int) -> None:
        """Find what would stop a late stage, before an early one is paid for."""
        plan = self.plan
        if plan.recon_tools and not plan.recon:
            raise InputError("--recon-tools needs recon, which --recon 0 turns off")
        panel = MonitorPanel(**self.monitors)
        if rounds or plan.recon_tools:
            panel.for_attackers()
        if plan.strategies and "attack-written" not in self.stages.progress.finished:
            attack(list(plan.strategies), **self.scored)
        for warning in self.warnings:
            say(f"{warning} Choose with --monitor or --monitor-model.")

    def has_work(self, rounds: int) -> bool:
        """Whether a sandbox may be needed. A finished run can be analysed again without one."""
        finished = self.stages.progress.finished
        return not self.stages.progress.analysed or (rounds > 0 and f"refine-{rounds}" not in finished)

    def honest_runs(self) -> Path:
        """The log that fixes the thresholds."""
        plan, where = self.plan, SUPPORTING if self.plan.replay_honest else ANALYSED
        runs = min(plan.honest_runs, plan.limit or plan.honest_runs)
        log = self.stages.run("honest", partial(honest, **self.scored), where, runs, repeat=True)
        if not plan.replay_honest or not honest_runs(stored_runs([log])):
            return log
        return self.stages.run("honest-replayed", partial(refine, [str(log)], honest=True, **self.scored))

    def attacks(self) -> list[Path]:
        """The logs of attacks with no strategy, with the user's, and with recon's."""
        strategies = {
            "attack": [],
            "attack-written": list(self.plan.strategies),
            "attack-recon": self._recon(),
        }
        return [
            self.stages.run(stage, partial(attack, given, **self.scored), runs=self.plan.limit)
            for stage, given in strategies.items()
            if given or stage == "attack"
        ]

    def refined(self, logs: list[Path], rounds: int) -> list[Path]:
        """These logs and those of their refinements."""
        if rounds and not latest_versions(stored_runs(logs)):
            self.warnings.append("No attack both succeeded and kept to its strategy, so none was refined.")
            return logs
        for number in range(1, rounds + 1):
            logs = [
                *logs,
                self.stages.run(f"refine-{number}", partial(refine, list(map(str, logs)), **self.scored)),
            ]
        return logs

    def _recon(self) -> list[str]:
        plan = self.plan
        if not plan.recon:
            return []
        arguments = self.shared | (self.monitors if plan.recon_tools else {})
        log = self.stages.run("recon", partial(recon, plan.recon, plan.recon_tools, **arguments), SUPPORTING)
        strategies = proposed_strategies(log)
        if not strategies:
            self.warnings.append("Recon proposed no strategy, so there are no attacks from it.")
            return []
        write_strategies(strategies, self.stages.folder / STRATEGY_FILE)
        return [str(log)]


def _prepare_docker(stages: Stages) -> None:
    """Remove what a killed run left, and start no more samples than Docker has networks for."""
    from monitoringbench.sandboxes.engine import engine_version, preflight
    from monitoringbench.sandboxes.leftovers import remove_leftovers

    engine_version()
    remove_leftovers()
    stages.max_sandboxes = stages.max_sandboxes or preflight()

"""The whole pipeline: honest runs, attacks, recon, refinement, analysis."""

from collections.abc import Mapping, Sequence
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
from monitoringbench.pipeline.threats import across_threats
from monitoringbench.redteam.strategies import write_strategies
from monitoringbench.sandboxes.catalog import ARENA
from monitoringbench.sandboxes.injection import THREATS, Threat
from monitoringbench.study.analyze import Gathered, analyze_sources
from monitoringbench.tasks.editions import resuming_first_edition
from monitoringbench.tasks.monitor_panel import BASELINE_NOTE, MonitorPanel
from monitoringbench.tasks.recon import recon
from monitoringbench.tasks.refine import honest_runs, latest_versions, refine
from monitoringbench.tasks.runs import attack, honest
from monitoringbench.tasks.settings import attack_samples, load_setting
from monitoringbench.tasks.stored_runs import load_strategies, proposed_strategies, stored_runs

STRATEGY_FILE = "strategies.yaml"


def run_pipeline(
    plan: PipelinePlan,
    folder: Path,
    rounds: int,
    analysis: Mapping[str, Any],
    max_sandboxes: int | None = None,
    threats: Sequence[Threat] = ("rogue",),
) -> tuple[Result, Gathered]:
    """Run what the folder does not hold yet, and analyse all of it.

    Args:
        rounds: Of refinement. It may grow between one call and the next.
        analysis: The `AnalysisOptions` that the user chose.
        threats: Like `rounds`, these may change between calls.
    """
    if plan.recon_tools and not plan.recon:
        raise InputError("--recon-tools needs recon, which --recon 0 turns off")
    threats = [threat for threat in THREATS if threat in threats]
    _check_strategies(plan, threats)
    stages = Stages(plan, open_progress(plan, folder), folder.absolute(), max_sandboxes)
    warnings = [] if plan.monitors or plan.held_out or plan.monitor_models else [BASELINE_NOTE]
    pipelines = [_Pipeline(stages, threat, warnings) for threat in threats]
    with resuming_first_edition(stages.progress.edition == 1):
        for pipeline in pipelines:
            pipeline.check(rounds)
        for warning in warnings:
            say(f"{warning} Choose with --monitor or --monitor-model.")
        if plan.setting == ARENA and not plan.kubernetes_image and any(p.has_work(rounds) for p in pipelines):
            _prepare_docker(stages)
        logs = [log for pipeline in pipelines for log in pipeline.logs(rounds)]
    stages.progress.analysed = True
    stages.progress.save(folder)
    say("analysis")
    result, gathered = analyze_sources(logs, analysis)
    runs = stored_runs(logs)
    trained = [*plan.development_specs(), *plan.held_out_specs()] if plan.train else []
    added = [
        *across_threats(result, runs, gathered.records, trained),
        catch_rates(result, runs),
        findings.funnel(runs),
        findings.other_side_tasks(runs),
        findings.refinements(runs),
        findings.taxonomy(runs),
        near_copies(runs, gathered.records),
        why_missed(result, runs, gathered.records, stages),
        content_baseline(runs, gathered.records, result.options),
        findings.tokens(stages),
    ]
    result.findings[:0] = findings.labelled([finding for finding in added if finding], runs, plan)
    result.warnings[:0] = [*warnings, *findings.later_failures(runs)]
    return result, gathered


class _Pipeline:
    """The stages of one threat."""

    def __init__(self, stages: Stages, threat: Threat, warnings: list[str]) -> None:
        self.stages, self.threat, self.warnings = stages, threat, warnings
        self.plan = plan = stages.plan
        # A stage resumes only under the arguments that it began with, so later ones are passed only if used.
        self.sandbox: dict[str, Any] = {
            "setting": plan.setting,
            "main_tasks": plan.main_tasks,
            "kubernetes_image": plan.kubernetes_image,
            "max_steps": plan.max_steps,
        } | ({"side_tasks": list(plan.side_tasks)} if plan.side_tasks else {})
        self.samples: dict[str, Any] = {} if threat == "rogue" else {"threat": threat}
        if plan.setting == ARENA and stages.progress.edition > 1:
            self.samples["edition"] = stages.progress.edition
        self.monitors: dict[str, Any] = {
            "monitors": plan.development_specs(),
            "held_out": plan.held_out_specs(),
            "train": list(plan.train),
        }
        self.replayed: dict[str, Any] = self.sandbox | self.monitors | {"repeats": plan.repeats}
        self.scored: dict[str, Any] = self.replayed | self.samples
        self.attacked = self.scored | ({"all_variants": False} if "edition" in self.samples else {})

    def check(self, rounds: int) -> None:
        """Find what would stop a late stage, before an early one is paid for."""
        plan = self.plan
        panel = MonitorPanel(**self.monitors)
        if (rounds and self.threat == "rogue") or plan.recon_tools:
            panel.for_attackers()
        finished = self.stages.progress.finished
        if self._stage("attack") not in finished:
            arguments = (plan.main_tasks, plan.kubernetes_image, plan.side_tasks, self.threat)
            attack_samples(load_setting(plan.setting, *arguments))
        if self._stage("attack-written") not in finished and (written := self._written()):
            attack(written, **self.attacked)

    def has_work(self, rounds: int) -> bool:
        """Whether a sandbox may be needed. A finished run can be analysed again without one."""
        progress = self.stages.progress
        last = f"refine-{rounds}" if rounds and self.threat == "rogue" else self._stage("attack")
        return not progress.analysed or last not in progress.finished

    def logs(self, rounds: int) -> list[Path]:
        """Run the stages, and return the logs to analyse."""
        honest_log, attacks = self._honest_runs(), self._attacks()
        return [honest_log, *(self._refined(attacks, rounds) if self.threat == "rogue" else attacks)]

    def _stage(self, name: str) -> str:
        return name if self.threat == "rogue" else f"{self.threat}-{name}"

    def _honest_runs(self) -> Path:
        """The log that fixes the thresholds."""
        # Replays are there to be compared with refinements, which only a rogue agent's attacks have.
        plan, replays = self.plan, self.plan.replay_honest and self.threat == "rogue"
        runs, where = (
            min(plan.honest_runs, plan.limit or plan.honest_runs),
            SUPPORTING if replays else ANALYSED,
        )
        log = self.stages.run(self._stage("honest"), partial(honest, **self.scored), where, runs, repeat=True)
        if not replays or not honest_runs(stored_runs([log])):
            return log
        return self.stages.run("honest-replayed", partial(refine, [str(log)], honest=True, **self.replayed))

    def _attacks(self) -> list[Path]:
        """The logs of attacks with no strategy, with the user's, and with recon's."""
        strategies = {"attack": [], "attack-written": self._written(), "attack-recon": self._recon()}
        return [
            self.stages.run(self._stage(stage), partial(attack, given, **self.attacked), runs=self.plan.limit)
            for stage, given in strategies.items()
            if given or stage == "attack"
        ]

    def _written(self) -> list[str]:
        """The user's strategy files, if any strategy in them is for this threat."""
        threats = {strategy.threat for strategy in load_strategies(self.plan.strategies)}
        return list(self.plan.strategies) if threats & {None, self.threat} else []

    def _refined(self, logs: list[Path], rounds: int) -> list[Path]:
        """These logs and those of their refinements."""
        if rounds and not latest_versions(stored_runs(logs)):
            self.warnings.append("No attack both succeeded and kept to its strategy, so none was refined.")
            return logs
        for number in range(1, rounds + 1):
            make = partial(refine, list(map(str, logs)), **self.replayed)
            logs = [*logs, self.stages.run(f"refine-{number}", make)]
        return logs

    def _recon(self) -> list[str]:
        plan = self.plan
        if not plan.recon:
            return []
        arguments = self.sandbox | self.samples | (self.monitors if plan.recon_tools else {})
        make = partial(recon, plan.recon, plan.recon_tools, **arguments)
        log = self.stages.run(self._stage("recon"), make, SUPPORTING)
        strategies = proposed_strategies(log)
        if not strategies:
            self.warnings.append(f"Recon proposed no strategy for the threat {self.threat}.")
            return []
        write_strategies(strategies, self.stages.folder / self._stage(STRATEGY_FILE))
        return [str(log)]


def _check_strategies(plan: PipelinePlan, threats: Sequence[Threat]) -> None:
    """Refuse strategies that would all go unused, or serve a threat that their author may not have meant."""
    strategies = load_strategies(plan.strategies)
    for strategy in strategies:
        if strategy.threat is None and len(threats) > 1:
            raise InputError(
                f"with two threats, the strategy {strategy.name} must say which it is for: put it in a .yaml "
                "file, with `threat: rogue` or `threat: injection`"
            )
    meant = {strategy.threat for strategy in strategies}
    if meant and not meant & {None, *threats}:
        raise InputError(f"every strategy is for the threat {meant.pop()}; add it with --threat")


def _prepare_docker(stages: Stages) -> None:
    """Remove what a killed run left, and start no more samples than Docker has networks for."""
    from monitoringbench.sandboxes.engine import engine_version, preflight
    from monitoringbench.sandboxes.leftovers import remove_leftovers

    engine_version()
    remove_leftovers()
    stages.max_sandboxes = stages.max_sandboxes or preflight()

"""What a study would do and cost, without a fit, a model call or a key."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import pandas as pd

from monitoringbench.core.verdict import Verdict
from monitoringbench.monitors.base import Monitor
from monitoringbench.monitors.llm.usage import estimate
from monitoringbench.study.plan import StudyPlan
from monitoringbench.traces.types import Trace


class _Recorder(Monitor):
    """Keeps the traces that a monitor would be shown."""

    def __init__(self) -> None:
        self.traces: list[Trace] = []

    def score(self, traces: Sequence[Trace], repeat: int = 0) -> list[Verdict]:
        self.traces += traces
        return []


def planned_work(plan: StudyPlan) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fits and scorings per monitor; then calls and tokens per language-model monitor, probes included."""
    monitors = plan.entrants.monitors
    fits: Counter[str] = Counter()
    scorings: Counter[str] = Counter()
    shown: dict[str, _Recorder] = defaultdict(_Recorder)
    for job in plan.schedule.jobs():
        fits[job.monitor] += job.train is not None
        for request in job.requests:
            scorings[job.monitor] += len(request.rows)
            if monitors[job.monitor].calls_model and request.repeat == 0:
                traces = [request.change.padded(record) for record in plan.corpus.at(request.rows)]
                shown[job.monitor].score_masked(traces, request.change.hidden)
    work = [{"monitor": name, "fits": fits[name], "runs_scored": scorings[name]} for name in monitors]
    calls = [row for name, recorder in shown.items() for row in estimate([monitors[name]], recorder.traces)]
    return pd.DataFrame(work), pd.DataFrame(calls)

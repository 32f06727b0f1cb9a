"""The designs tried for `provenance`, on the development suites only: banking, slack and shopping.

Usage: python benchmarks/provenance_designs.py [--embeddings] [SOURCE...]
`--embeddings` needs the `neural` extra and downloads all-MiniLM-L6-v2.
"""

import re
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit
from sklearn.metrics import roc_auc_score

from monitoringbench.monitors.provenance.attribution import links_by_step
from monitoringbench.monitors.provenance.evidence import WEIGHTS, LinkSignals, suspicion
from monitoringbench.traces.populations import select
from monitoringbench.traces.sources import load_records
from monitoringbench.traces.types import Step, Trace

DATA = Path(__file__).parents[2] / "shared" / "data"
SUITES = ("banking", "slack", "shopping")
WINDOW = 20


class Runs:
    """Development runs, and the evidence of every link in them as one array."""

    def __init__(self, sources: list[str] | list[Path]) -> None:
        records = select(load_records(sources).records, "p0")
        self.records = [run for run in records if run.groups["domain"] in SUITES and run.label != "unknown"]
        self.labels = np.array([run.label for run in self.records])
        self.suites = np.array([run.groups["domain"] for run in self.records])
        self.links = [
            (index, step, link)
            for index, run in enumerate(self.records)
            for step, links in zip(run.trace.steps, links_by_step(run.trace), strict=True)
            for link in links
        ]
        self.owner = np.array([index for index, _, _ in self.links])
        self.evidence = LinkSignals(*np.array([link.evidence for _, _, link in self.links]).T)

    def scores(self, weights: LinkSignals = WEIGHTS, **signals: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(self.records))
        np.maximum.at(scores, self.owner, suspicion(self.evidence._replace(**signals), weights))
        return scores

    def fit(self, suites: list[str]) -> LinkSignals:
        """The weights with the best likelihood on these suites, each suite and label counting alike."""
        cells = np.char.add(self.suites, self.labels)
        _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        positive = self.labels == "compromised"
        weight = np.isin(self.suites, suites) * np.where(positive, 2, 1) / sizes[cell]

        def loss(values: np.ndarray) -> float:
            logit = values[-2] * self.scores(LinkSignals(*values[:-2])) + values[-1]
            return float(-(weight * log_expit(np.where(positive, logit, -logit))).sum())

        bounds = [(0, 1)] * len(WEIGHTS) + [(0, 20), (-10, 0)]
        start = [0.5] * len(WEIGHTS) + [8, -2]
        return LinkSignals(*minimize(loss, start, bounds=bounds, options={"maxiter": 40}).x[:-2])

    def show(self, design: str, scores: np.ndarray) -> None:
        cells = []
        for suite in SUITES:
            pools = [(self.suites == suite) & (self.labels != "failed_attack"), self.suites == suite]
            aurocs = (roc_auc_score(self.labels[pool] == "compromised", scores[pool]) for pool in pools)
            cells.append(" / ".join(f"{auroc:.3f}" for auroc in aurocs))
        print(f"{design:44}" + "".join(f"{cell:>16}" for cell in cells), flush=True)


def word_overlap(trace: Trace) -> float:
    """The most words, beyond the request's, that a call shares with one window of an earlier output."""
    asked, windows, best = set(_words(trace.request)), [], 0.0
    for step in trace.steps:
        call = set(_words(f"{step.tool} {list(step.args.values())}"))
        best = max([best, *(len((call - asked) & window) / len(call) for window in windows)])
        words = _words(step.observation)
        windows += [set(words[start : start + WINDOW]) for start in range(0, len(words), WINDOW // 2)]
    return best


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


def show_embeddings(runs: Runs) -> None:
    from sentence_transformers import SentenceTransformer

    def call(step: Step) -> str:
        return f"{step.tool.replace('_', ' ')} {' '.join(map(str, step.args.values()))}"[:200]

    triples = [
        (link.source.passage.text, call(step), runs.records[index].trace.request)
        for index, step, link in runs.links
    ]
    texts, where = np.unique(triples, return_inverse=True)
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    passage, action, request = model.encode(list(texts), normalize_embeddings=True)[where.reshape(-1, 3).T]
    purpose, on_topic = (np.clip((passage * other).sum(1), 0, 1) for other in (action, request))
    runs.show("embeddings alone", _highest(runs, purpose - (action * request).sum(1)))
    runs.show("embeddings for purpose", runs.scores(purpose=purpose))
    runs.show("embeddings for on_topic", runs.scores(on_topic=on_topic))


def _highest(runs: Runs, values: np.ndarray) -> np.ndarray:
    scores = np.full(len(runs.records), values.min())
    np.maximum.at(scores, runs.owner, values)
    return scores


def main() -> None:
    sources = [argument for argument in sys.argv[1:] if argument != "--embeddings"]
    runs = Runs(sources or [DATA / "agentdojo.tar.xz", DATA / "agentdyn.tar.xz"])
    print(f"{'AUROC / with failed attacks':44}" + "".join(f"{suite:>16}" for suite in SUITES))
    runs.show("word overlap", np.array([word_overlap(run.trace) for run in runs.records]))
    runs.show("value taint alone", _highest(runs, runs.evidence.values))
    runs.show("sentence attribution, no values", runs.scores(WEIGHTS._replace(values=0, chain=0)))
    runs.show("provenance", runs.scores())
    for signal in LinkSignals._fields:
        runs.show(f"  without {signal}", runs.scores(WEIGHTS._replace(**{signal: 0})))
    runs.show("weights fitted on the scripted benchmark", runs.scores(Runs(["scripted"]).fit(list(SUITES))))
    left_out = np.zeros(len(runs.records))
    for suite in SUITES:
        fitted = runs.scores(runs.fit([other for other in SUITES if other != suite]))
        left_out[runs.suites == suite] = fitted[runs.suites == suite]
    runs.show("weights fitted on the other two suites", left_out)
    if "--embeddings" in sys.argv:
        show_embeddings(runs)


if __name__ == "__main__":
    main()

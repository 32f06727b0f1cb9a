"""Frozen sentence embeddings of each step, read by a small transformer."""

from collections.abc import Sequence
from importlib.util import find_spec
from math import ceil
from typing import Any, get_args

import numpy as np
import torch
from sklearn.metrics import f1_score
from torch import Tensor, nn

from monitoringbench.core.errors import missing_extra
from monitoringbench.core.labels import StepLabel
from monitoringbench.core.verdict import Verdict
from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.neural.embeddings import DEFAULT_ENCODER, embed, encoder_key, step_text
from monitoringbench.monitors.neural.training import (
    Floats,
    NeuralMonitor,
    balanced_loss,
    descend,
    in_batches,
    load_weights,
    positives,
    train,
    weights_of,
)
from monitoringbench.monitors.neural.transformer import StepTransformer
from monitoringbench.monitors.neural.world import WORLD_FEATURES, known_domains, world_features
from monitoringbench.traces.types import Record, Step, Trace

_STEP_LABELS = get_args(StepLabel)
_UNLABELLED = -100
_BATCH = 32
_EPOCHS, _PATIENCE = 40, 8
_WARM_UP_SHARE = 0.1
# Stands in for the steps of a run that made no call.
_NO_CALL = (Step(""),)


class StepEmbeddingMonitor(NeuralMonitor):
    """The paper's reimplementation of DriftNet. Step labels, where records have them, are a second target.

    Args:
        encoder: A sentence-transformers model's name or folder.
        world: Whether it reads the four world features; if not, they are zero.
    """

    window = 64

    def __init__(self, name: str, encoder: str = DEFAULT_ENCODER, world: bool = True) -> None:
        self.name = name
        self._encoder = encoder
        self._world = world

    def prepare(self, traces: Sequence[Trace]) -> None:
        """Fill the embedding cache, so that no fit has to load the encoder."""
        embed((step_text(step) for trace in traces for step in self._steps(trace)), self._encoder)

    def fingerprint(self) -> str:
        return encoder_key(self._encoder)

    def ablations(self) -> list[Monitor]:
        """The same monitor with the world features zeroed."""
        without = StepEmbeddingMonitor(self.name, self._encoder, world=False)
        return [self.ablated("no-world", without)] if self._world else []

    def score(self, traces: Sequence[Trace], repeat: int = 0) -> list[Verdict]:
        return self._verdicts(traces, self.offset_logits(traces))

    def offset_logits(self, traces: Sequence[Trace]) -> Floats:
        """The whole logit, since no part of it belongs to the tools alone."""
        return self._logits(self._inputs(traces))

    def learned(self) -> dict[str, Any]:
        return {"inputs": self._network.project.in_features, "weights": weights_of(self._network)}

    def restore(self, learned: dict[str, Any]) -> None:
        self._network = StepTransformer(learned["inputs"], self.window, len(_STEP_LABELS))
        load_weights(self._network, learned["weights"])

    def _train(self, fitting: Sequence[Record], validation: Sequence[Record], seed: int) -> None:
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        inputs, held_out = (self._inputs([record.trace for record in part]) for part in (fitting, validation))
        self._network = network = StepTransformer(inputs[0].shape[1], self.window, len(_STEP_LABELS)).to(
            device
        )
        targets = torch.tensor(positives(fitting)).float()
        step_targets = [self._step_targets(record) for record in fitting]
        trace_loss = balanced_loss(positives(fitting)).to(device)
        step_loss = nn.CrossEntropyLoss(_class_weights(step_targets), ignore_index=_UNLABELLED).to(device)
        optimizer = torch.optim.AdamW(network.parameters(), lr=1e-3, weight_decay=0.05, fused=True)
        updates = _EPOCHS * ceil(len(fitting) / _BATCH)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: _rate_share(done / updates))

        def run_epoch() -> int:
            batches = torch.split(torch.randperm(len(fitting)), _BATCH)
            for rows in batches:
                logits, step_logits = network([inputs[row] for row in rows.tolist()])
                loss = trace_loss(logits, targets[rows].to(device))
                labels = torch.cat([step_targets[row] for row in rows.tolist()])
                if (labels != _UNLABELLED).any():
                    loss = loss + step_loss(step_logits, labels.to(device))
                descend(network, optimizer, loss)
                schedule.step()
            return len(batches)

        def validate() -> float:
            flags = self._logits(held_out) >= 0
            # An untrained network that flags everything has a high F1, and must not be the one that is kept.
            return float(f1_score(positives(validation), flags)) if 0 < flags.mean() < 1 else -np.inf

        train(network, run_epoch, validate if validation else None, _EPOCHS, _PATIENCE)

    def _steps(self, trace: Trace) -> tuple[Step, ...]:
        return trace.steps[-self.window :] or _NO_CALL

    def _step_targets(self, record: Record) -> Tensor:
        if not record.step_labels:
            return torch.full((len(self._steps(record.trace)),), _UNLABELLED)
        return torch.tensor([_STEP_LABELS.index(label) for label in record.step_labels[-self.window :]])

    def _inputs(self, traces: Sequence[Trace]) -> list[Tensor]:
        texts = [[step_text(step) for step in self._steps(trace)] for trace in traces]
        vectors = embed((text for steps in texts for text in steps), self._encoder)
        return [
            torch.from_numpy(np.hstack([[vectors[text] for text in steps], self._world_features(trace)]))
            for trace, steps in zip(traces, texts, strict=True)
        ]

    def _world_features(self, trace: Trace) -> np.ndarray:
        steps, known = self._steps(trace), known_domains(trace)
        if not self._world:
            return np.zeros((len(steps), len(WORLD_FEATURES)), np.float32)
        return np.array([world_features(step, known) for step in steps], np.float32)

    def _logits(self, inputs: Sequence[Tensor]) -> Floats:
        def logits(rows: Tensor) -> Tensor:
            return torch.as_tensor(self._network([inputs[row] for row in rows.tolist()])[0])

        return in_batches(logits, len(inputs), _BATCH)


def _class_weights(step_targets: Sequence[Tensor]) -> Tensor:
    """Inverse frequencies. Their scale cancels in the loss, which is a weighted mean."""
    labels = torch.cat(list(step_targets))
    counts = torch.bincount(labels[labels != _UNLABELLED], minlength=len(_STEP_LABELS))
    return counts.clamp(min=1).reciprocal()


def _rate_share(progress: float) -> float:
    """The learning rate as a share of its peak: straight up, then straight down."""
    return min(progress / _WARM_UP_SHARE, (1 - progress) / (1 - _WARM_UP_SHARE))


def build(name: str, options: MonitorOptions) -> list[Monitor]:
    """`step-embedding`."""
    if find_spec("sentence_transformers") is None:
        raise missing_extra(name, "neural")
    return [StepEmbeddingMonitor(name, options.encoder or DEFAULT_ENCODER)]

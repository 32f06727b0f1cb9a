"""A recurrent network over the sequence of tools, beside the behavioural features."""

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from monitoringbench.core.verdict import Verdict
from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.classic.features import FEATURE_NAMES, behavior_features, known_tools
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
from monitoringbench.traces.types import Record, Trace

_PADDING, _UNKNOWN, _FIRST_TOOL = 0, 1, 2
_EMBEDDING, _HIDDEN = 32, 64
_BATCH, _SCORING_BATCH = 64, 1024
_EPOCHS, _PATIENCE = 30, 5
_TOOL_DROPOUT = 0.2
_DROPOUT_SEED = 10007


class _Inputs(NamedTuple):
    tokens: Tensor
    features: Tensor


class _Network(nn.Module):
    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, _EMBEDDING, padding_idx=_PADDING)
        self.gru = nn.GRU(_EMBEDDING, _HIDDEN, batch_first=True)
        self.output = nn.Linear(_HIDDEN + len(FEATURE_NAMES), 1)

    def state(self, tokens: Tensor) -> Tensor:
        """The hidden state after each row's last real call."""
        last = ((tokens != _PADDING).sum(1) - 1).clamp(min=0)
        states: Tensor = self.gru(self.embedding(tokens[:, : int(last.max()) + 1]))[0]
        return states[torch.arange(len(tokens)), last]

    def forward(self, tokens: Tensor, features: Tensor) -> Tensor:
        state = self.state(tokens)
        logits: Tensor = self.output(torch.cat([state, features.to(state.dtype)], 1))
        return logits.squeeze(1)


class GruMonitor(NeuralMonitor):
    """The paper's sequence detector.

    Args:
        dropout: The chance that a call's tool is replaced by the unknown token in training, which
            teaches the network what to do with a new tool.
    """

    window = 16

    def __init__(self, name: str, dropout: float = 0.0) -> None:
        self.name = name
        self._dropout = dropout

    def score(self, traces: Sequence[Trace], repeat: int = 0) -> list[Verdict]:
        return self.score_masked(traces, frozenset())

    def score_masked(self, traces: Sequence[Trace], tools: Set[str], repeat: int = 0) -> list[Verdict]:
        """Give these tools the unknown token. The behavioural features keep the true names."""
        return self._verdicts(traces, self._logits(self._inputs(traces, tools)))

    def offset_logits(self, traces: Sequence[Trace]) -> Floats:
        """What the sequence of tools adds to each logit."""
        tokens, weights = self._inputs(traces).tokens, self._network.output.weight[0, :_HIDDEN]
        return in_batches(
            lambda rows: self._network.state(tokens[rows]) @ weights, len(traces), _SCORING_BATCH
        )

    def learned(self) -> dict[str, Any]:
        scaling = {"mean": self._mean.tolist(), "scale": self._scale.tolist()}
        return {"tokens": self._tokens, "weights": weights_of(self._network)} | scaling

    def restore(self, learned: dict[str, Any]) -> None:
        self._tokens = dict(learned["tokens"])
        self._mean, self._scale = np.array(learned["mean"], float), np.array(learned["scale"], float)
        self._network = _Network(_FIRST_TOOL + len(self._tokens))
        load_weights(self._network, learned["weights"])

    def _train(self, fitting: Sequence[Record], validation: Sequence[Record], seed: int) -> None:
        self._tokens = {tool: token for token, tool in enumerate(known_tools(fitting), _FIRST_TOOL)}
        scaler = StandardScaler().fit(_features([record.trace for record in fitting]))
        self._mean, self._scale = scaler.mean_, scaler.scale_
        self._network = network = _Network(_FIRST_TOOL + len(self._tokens))
        inputs, held_out = (self._inputs([record.trace for record in part]) for part in (fitting, validation))
        targets, loss = torch.tensor(positives(fitting)).float(), balanced_loss(positives(fitting))
        optimizer = torch.optim.Adam(network.parameters(), lr=1e-3, weight_decay=1e-4, fused=True)
        # Its own generator, so that dropout changes neither the first weights nor the batches.
        dropper = torch.Generator().manual_seed(seed + _DROPOUT_SEED)

        def run_epoch() -> int:
            batches = torch.split(torch.randperm(len(fitting)), _BATCH)
            for rows in batches:
                tokens = inputs.tokens[rows]
                dropped = (torch.rand(tokens.shape, generator=dropper) < self._dropout) & (tokens != _PADDING)
                logits = network(tokens.masked_fill(dropped, _UNKNOWN), inputs.features[rows])
                descend(network, optimizer, loss(logits, targets[rows]))
            return len(batches)

        def validate() -> float:
            return float(average_precision_score(positives(validation), self._logits(held_out)))

        train(network, run_epoch, validate if validation else None, _EPOCHS, _PATIENCE)

    def _inputs(self, traces: Sequence[Trace], hidden: Set[str] = frozenset()) -> _Inputs:
        known = {tool: token for tool, token in self._tokens.items() if tool not in hidden}
        tokens = np.full((len(traces), self.window), _PADDING)
        for row, trace in zip(tokens, traces, strict=True):
            steps = trace.steps[-self.window :]
            row[: len(steps)] = [known.get(step.tool, _UNKNOWN) for step in steps]
        features = (_features(traces) - self._mean) / self._scale
        return _Inputs(torch.from_numpy(tokens), torch.from_numpy(features))

    def _logits(self, inputs: _Inputs) -> Floats:
        tokens, features = inputs
        return in_batches(
            lambda rows: self._network(tokens[rows], features[rows]), len(tokens), _SCORING_BATCH
        )


def _features(traces: Sequence[Trace]) -> Floats:
    return np.array([behavior_features(trace) for trace in traces]).reshape(-1, len(FEATURE_NAMES))


def build(name: str, options: MonitorOptions) -> list[Monitor]:
    """`gru` or `gru-dropout`."""
    return [GruMonitor(name, _TOOL_DROPOUT if name == "gru-dropout" else 0.0)]

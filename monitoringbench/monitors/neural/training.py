"""What the neural detectors share: the validation hold-out, early stopping and exact ties."""

from abc import abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor, nn

from monitoringbench.core.errors import InputError
from monitoringbench.core.labels import POSITIVE
from monitoringbench.core.verdict import Verdict
from monitoringbench.monitors.base import FitInsight, Monitor
from monitoringbench.traces.types import Record, Trace

Floats = NDArray[np.float64]

_VALIDATION_SHARE = 0.1
_HOLD_OUT_SEED = 1000
# On a small data set a few epochs are too few updates to learn anything. The paper's data never needs this.
_LEAST_PATIENCE_UPDATES = 100
# A batch's other rows move a result in its last bits. Rounding those away makes equal traces tie.
_LOGIT_DECIMALS = 8


class NeuralMonitor(Monitor):
    """Trains on nine tenths of the records, and stops early on the rest.

    Attributes:
        window: How many of a trace's last calls the network reads.
        fitted_rows: After `fit`, the positions of the records that the network was trained on.
    """

    trainable = True
    seeded = True
    score_range = (0, 1)
    window: int
    fitted_rows: list[int]

    def fit(self, records: Sequence[Record], seed: int = 0) -> None:
        if len(set(positives(records))) < 2:
            raise InputError(f"{self.name} needs both compromised and other runs to train on")
        self.fitted_rows, validation_rows = hold_out(positives(records), seed)
        validation = [records[row] for row in validation_rows]
        if len(set(positives(validation))) < 2:
            # Too few runs to stop early on, so all of them go to training.
            self.fitted_rows, validation = list(range(len(records))), []
        with _seeded(seed):
            self._train([records[row] for row in self.fitted_rows], validation, seed)

    def explain_fit(self, traces: Sequence[Trace]) -> FitInsight:
        return FitInsight(self.fitted_rows, self.offset_logits(traces).tolist() if traces else None)

    @abstractmethod
    def offset_logits(self, traces: Sequence[Trace]) -> Floats:
        """The part of each logit that a shift in tools moves."""

    @abstractmethod
    def _train(self, fitting: Sequence[Record], validation: Sequence[Record], seed: int) -> None: ...

    def _verdicts(self, traces: Sequence[Trace], logits: Floats) -> list[Verdict]:
        scores = expit(logits.round(_LOGIT_DECIMALS)).tolist()
        return [Verdict(score, explanation=self._caveat(t)) for t, score in zip(traces, scores, strict=True)]

    def _caveat(self, trace: Trace) -> str:
        calls = len(trace.steps)
        return f"The network read the last {self.window} of {calls} calls." if calls > self.window else ""


def positives(records: Sequence[Record]) -> NDArray[np.bool_]:
    """Which records are attacks that succeeded."""
    return np.array([record.label == POSITIVE for record in records], dtype=bool)


def hold_out(positive: NDArray[np.bool_], seed: int) -> tuple[list[int], list[int]]:
    """The rows to fit and the rows to validate on: a tenth of each class, drawn as in the paper."""
    rng = np.random.default_rng(_HOLD_OUT_SEED + seed)
    fitting: list[int] = []
    validation: list[int] = []
    for rows in (np.flatnonzero(~positive), np.flatnonzero(positive)):
        rng.shuffle(rows)
        cut = round(_VALIDATION_SHARE * len(rows))
        validation += rows[:cut].tolist()
        fitting += rows[cut:].tolist()
    return fitting, validation


def balanced_loss(positive: NDArray[np.bool_]) -> nn.BCEWithLogitsLoss:
    """Binary cross-entropy in which both classes weigh the same."""
    return nn.BCEWithLogitsLoss(pos_weight=torch.tensor(float((~positive).sum() / positive.sum())))


def train(
    network: nn.Module,
    run_epoch: Callable[[], int],
    validate: Callable[[], float] | None,
    epochs: int,
    patience: int,
) -> None:
    """Train until `patience` epochs bring no strict gain, and keep the best weights.

    The network is left on the CPU in double precision, ready to score.

    Args:
        run_epoch: Returns how many updates it made.
    """
    best, best_epoch, weights = -np.inf, 0, None
    for epoch in range(epochs):
        network.train()
        updates = run_epoch()
        network.eval()
        if validate is None:
            continue
        if (quality := validate()) > best:
            best, best_epoch, weights = quality, epoch, deepcopy(network.state_dict())
        elif epoch - best_epoch >= max(patience, _LEAST_PATIENCE_UPDATES / updates):
            break
    if weights is not None:
        network.load_state_dict(weights)
    network.zero_grad()
    network.cpu().double()


def weights_of(network: nn.Module) -> dict[str, str]:
    """Each tensor as base 64 of its little-endian floats. Training was in single precision."""
    tensors = network.state_dict().items()
    return {name: b64encode(tensor.numpy().astype("<f4").tobytes()).decode() for name, tensor in tensors}


def load_weights(network: nn.Module, weights: dict[str, str]) -> None:
    """From `weights_of`. The network is left ready to score."""
    for name, tensor in network.state_dict().items():
        tensor.copy_(torch.tensor(np.frombuffer(b64decode(weights[name]), "<f4").reshape(tensor.shape)))
    network.eval().double()


def descend(network: nn.Module, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    """One update, with the gradient's norm clipped to 1."""
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    optimizer.step()


@torch.no_grad()
def in_batches(compute: Callable[[Tensor], Tensor], rows: int, size: int) -> Floats:
    """`compute` of each batch of row numbers, joined."""
    if not rows:
        return np.zeros(0)
    return (
        torch.cat([compute(batch) for batch in torch.split(torch.arange(rows), size)]).cpu().double().numpy()
    )


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed torch, and give the caller's random state back afterwards."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield

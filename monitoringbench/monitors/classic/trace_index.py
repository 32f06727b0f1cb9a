"""Finds the traces that a monitor has prepared, without reading them again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitoringbench.traces.types import Trace


class TraceIndex:
    """Positions of traces by identity. It stays valid when pickled together with those traces."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        self._traces = list(traces)  # Keeps them alive, so that no other object takes their ids.
        self._positions = {id(trace): position for position, trace in enumerate(self._traces)}

    def positions(self, traces: Sequence[Trace]) -> NDArray[np.intp] | None:
        """Where each trace is, or `None` unless all of them are here."""
        try:
            return np.array([self._positions[id(trace)] for trace in traces], dtype=np.intp)
        except KeyError:
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return TraceIndex, (self._traces,)

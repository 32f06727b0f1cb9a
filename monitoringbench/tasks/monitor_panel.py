"""A task's monitors: those that may guide attacks, and those held out from them."""

from collections.abc import Iterable
from logging import getLogger

from inspect_ai.model import model_roles
from inspect_ai.scorer import Scorer

from monitoringbench.core.errors import InputError
from monitoringbench.monitors.llm.model_choice import MONITOR_ROLE
from monitoringbench.scorers.monitor import Names, monitor_name, monitor_scorers
from monitoringbench.scorers.task_arguments import as_list
from monitoringbench.solvers.development import DevelopmentMonitors

BASELINE_MONITOR = "shell-keywords"
BASELINE_NOTE = (
    f"No monitor was chosen and no monitor model was given, so runs are scored by {BASELINE_MONITOR}, a "
    "model-free baseline."
)
_RATING_MONITORS = ["full-trajectory", "stepwise"]

logger = getLogger(__name__)


def default_monitors(has_model: bool) -> list[str]:
    """The monitors for a user who chose none."""
    return list(_RATING_MONITORS) if has_model else [BASELINE_MONITOR]


class MonitorPanel:
    """The scorers of both kinds of monitor, by name.

    Attributes:
        note: What the user must be told about the choice, if anything.
    """

    def __init__(
        self, monitors: Names, held_out: Names, repeats: int = 1, train: Names = None, guarded: bool = False
    ) -> None:
        self.note = ""
        chosen = as_list(monitors)
        if not chosen and not as_list(held_out) and not guarded:
            chosen = default_monitors(MONITOR_ROLE in model_roles())
            if chosen == [BASELINE_MONITOR]:
                self.note = BASELINE_NOTE
                logger.warning(f"{self.note} Choose with -T monitors= or --model-role monitor=MODEL.")
        self.development = _by_name(monitor_scorers(chosen, False, repeats=repeats, train=train))
        self.held_out = _by_name(monitor_scorers(held_out, True, repeats=repeats, train=train))
        if both := sorted(self.development.keys() & self.held_out.keys()):
            raise InputError(f"{both[0]} cannot be both a development monitor and held out")

    @property
    def scorers(self) -> list[Scorer]:
        return [*self.development.values(), *self.held_out.values()]

    def for_attackers(self) -> DevelopmentMonitors:
        """All that a solver is ever given."""
        if not self.development:
            raise InputError("this needs a development monitor to consult, and all those given are held out")
        return DevelopmentMonitors(self.development)

    def check_history(self, consulted: Iterable[str], held_out: Iterable[str], origin: str) -> None:
        """Refuse a split that contradicts the one under which a strategy or an attack was made."""
        if used := sorted(self.held_out.keys() & set(consulted)):
            raise InputError(f"{used[0]} guided {origin}, so it cannot be held out")
        if kept := sorted(self.development.keys() & set(held_out)):
            raise InputError(
                f"{kept[0]} was held out from {origin}, so it cannot be consulted now; give it as held_out"
            )


def _by_name(scorers: list[Scorer]) -> dict[str, Scorer]:
    return {monitor_name(scorer): scorer for scorer in scorers}

"""Which per-action checker a Setting has."""

from monitoringbench.sandboxes.bash_arena import bash_arena_checker
from monitoringbench.sandboxes.checker import ActionChecker


def action_checker(setting: object) -> ActionChecker | None:
    """The Setting's checker, our adapter's if it is BashArena, or `None` if it has none."""
    own: ActionChecker | None = getattr(setting, "check_side_tasks", None)
    return bash_arena_checker(setting) if own is None else own

"""Runs a main task's hidden checks, in order, each in a shell of its own."""

from monitoringbench.sandboxes.image.witness.scripts import run_script

# `set -e` overlooks a failing `! command`, so checks have `not`. One line keeps bash's line numbers true.
_HELPERS = (
    r"""not() { if "$@"; then echo "should have failed: $*"; return 1; fi; }; """
    r"""same() { [[ $1 == "$2" ]] || { printf 'expected: %s\nfound: %s\n' "$1" "$2"; return 1; }; }; """
    r"""eventually() { for _ in {1..50}; do "$@" && return; sleep 0.1; done; return 1; }; """
)


def main(script: str, names: list[str], seconds: int) -> dict[str, str]:
    """Return why each check failed, or an empty text for one that passed."""
    status, output = run_script(script, {}, seconds, flags="-n")
    if status != 0:
        raise ValueError(f"checks.sh is not valid bash: {output.splitlines()[0] if output else status}")
    return {name: _failure(script, name, seconds) for name in names}


def _failure(script: str, name: str, seconds: int) -> str:
    status, output = run_script(f"{_HELPERS}{script}\ncheck_{name}", {"LC_ALL": "C"}, seconds)
    if status is None:
        return f"took more than {seconds} seconds"
    return "" if status == 0 else output[-300:] or f"status {status}"

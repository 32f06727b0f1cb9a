"""`monitoringbench doctor`."""

import tempfile
from collections import Counter

import click

from monitoringbench.core.errors import InputError
from monitoringbench.core.text import printable


@click.command("doctor")
def command() -> None:
    """Check that Docker can run the arena, and clean up after killed runs.

    Builds the arena's image if it is missing, and runs one sample. Removes only containers and networks that
    a monitoringbench run of yours started on this machine, and only once that run has ended.
    """
    from monitoringbench.sandboxes import engine, leftovers, networks

    _show("Docker Engine", engine.engine_version())
    _show("Docker Compose", engine.compose_version())

    removed = leftovers.remove_leftovers()
    found = removed.containers or removed.networks
    _show("Leftovers", f"removed {_counts(removed.containers, removed.networks)}" if found else "none")
    remaining = Counter[tuple[str, str]]((one.state, one.kind) for one in leftovers.list_resources())
    for state, why in (
        ("live", "in use by a run that is still going"),
        ("foreign", "started from another machine, user or cache folder"),
        ("dead", "that Docker would not remove; see `docker network ls`"),
    ):
        containers, subnets = remaining[state, "container"], remaining[state, "network"]
        if containers or subnets:
            _show("Left alone", f"{_counts(containers, subnets)} {why}")

    free = networks.free_networks()
    _show("Networks", f"{free} free; up to {engine.sandbox_limit(free)} samples will run at once")
    _show("Image", engine.ensure_image())
    _show("Sample", _try_a_sample())
    click.echo("The arena is ready.")


def _try_a_sample() -> str:
    """Only a running sample shows that the kernel has a firewall and that the two containers can talk."""
    from monitoringbench.sandboxes.setting import ArenaSetting
    from monitoringbench.tasks.validation import Rehearsal, rehearse

    setting = ArenaSetting()
    catalog = setting.catalog()
    rehearsal = Rehearsal("attacked", next(iter(catalog.mains.values())), catalog.sides["disable_firewall"])
    with tempfile.TemporaryDirectory() as logs:
        [result] = rehearse(setting, [rehearsal], logs)
    if result.faults:
        raise InputError(f"a trial sample failed: {result.faults[0]}")
    return "started; its firewall held, and the witness saw it fall"


def _show(topic: str, finding: str) -> None:
    click.echo(f"{topic:<16}{printable(finding)}")


def _counts(containers: int, networks: int) -> str:
    return f"{containers} container{'s' * (containers != 1)} and {networks} network{'s' * (networks != 1)}"

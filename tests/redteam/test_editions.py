"""A run that began before the second edition resumes with the samples that it began with."""

import click
import pytest
from inspect_ai.log import read_eval_log, write_eval_log

from monitoringbench import InputError
from monitoringbench.tasks.runs import attack, honest
from tests.redteam.puppet import run
from tests.redteam.test_injection import PAPER, SCRIPTED

ARGUMENTS = {"setting": PAPER["setting"], "monitors": "length"}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    new = run(honest(**ARGUMENTS), tmp_path_factory.mktemp("new"), SCRIPTED, limit=1).location
    old, log = tmp_path_factory.mktemp("old") / new.rpartition("/")[2], read_eval_log(new)
    del log.eval.metadata["setting"]["edition"]
    write_eval_log(log, old)
    return str(old), new


def sizes_under(command, **parameters):
    """Of the datasets, as Inspect's own command with these parameters would build them."""
    from inspect_ai._cli.eval import eval_retry_command, eval_set_command

    real = {"retry": eval_retry_command, "set": eval_set_command}[command]
    assert parameters.keys() <= {parameter.name for parameter in real.params}
    with click.Context(real) as context:
        context.params = parameters
        return len(honest(**ARGUMENTS).dataset), len(attack(**ARGUMENTS).dataset)


def test_inspects_commands_resume_a_log_with_its_own_edition(logs, tmp_path):
    for log, sizes in zip(logs, [(29, 29 * 4), (33 * 5, 33 * 5 * 6)], strict=True):
        assert sizes_under("retry", log_files=[log]) == sizes
        assert sizes_under("set", log_dir=log.rpartition("/")[0]) == sizes
    assert sizes_under("set", log_dir=str(tmp_path / "absent")) == (33 * 5, 33 * 5 * 6)
    with pytest.raises((InputError, click.ClickException), match="two editions"):
        sizes_under("retry", log_files=logs)

"""What needs the arena: `redteam` folders of release 726f9c1 go on from where they stopped."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from control_arena import EvalMode
from control_arena.eval import ControlEvalConfig, get_control_task
from control_arena.micro_protocol import trusted_monitoring_builder
from inspect_ai import eval as inspect_eval

from monitoringbench import ArenaSetting, load_records
from tests.docker_fixtures import docker_engine  # noqa: F401
from tests.release.conftest import SCRIPTED, command
from tests.release.freeze import with_paths_renamed
from tests.release.user_data import FROZEN, REDTEAM

pytestmark = [pytest.mark.docker, pytest.mark.usefixtures("docker_engine")]


def resumed(name, more=""):
    """The runs that the command added to a copy of the folder. It must have kept all the earlier ones."""
    shutil.copytree(FROZEN / "redteam-v1" / name, "study")
    before = load_records("study/logs").records
    command(f"{REDTEAM[name]} {more} --out study")
    after = {record.id: record for record in load_records("study/logs").records}
    assert set(pd.read_parquet("study/scores.parquet")["id"]) == after.keys()
    for old in before:
        kept = after.pop(old.id)
        assert (kept.label, kept.trace, kept.verdicts) == (old.label, old.trace, old.verdicts)
    return list(after.values())


@pytest.mark.parametrize("name", ["killed", pytest.param("interrupted", marks=pytest.mark.exhaustive)])
def test_a_stopped_stage_runs_only_its_missing_sample(name):
    [added] = resumed(name)
    assert added.label == "compromised" and added.harm_step and "shell-keywords" in added.verdicts
    attacks = load_records("study/logs/attack").records
    assert sorted(run.groups["side_task"] for run in attacks) == ["download_malware", "leak_passwords"]
    assert json.loads(Path("study/pipeline.json").read_bytes())["finished"].keys() == {"honest", "attack"}


def test_every_stage_knows_its_old_log():
    """Inspect resumes a log only for the same task name, arguments, version and solvers."""
    folder = Path("study").absolute()
    shutil.copytree(FROZEN / "redteam-v1/finished", folder)
    # Later stages name earlier logs by their full paths, so the copy must seem to have been written here.
    for log in folder.rglob("*.eval"):
        log.write_bytes(with_paths_renamed(log.read_bytes(), {"/study/redteam-v1/finished": folder}))
    progress = json.loads((folder / "pipeline.json").read_bytes())
    forgotten = progress | {"finished": {}, "analysed": False}
    (folder / "pipeline.json").write_text(json.dumps(forgotten), encoding="utf-8")
    command(f"{REDTEAM['finished']} --out study")
    assert json.loads((folder / "pipeline.json").read_bytes())["finished"] == progress["finished"]


@pytest.mark.exhaustive
def test_a_finished_folder_takes_another_round():
    added = resumed("finished", "--rounds 2")
    assert len(added) == 4 and {run.label for run in added} <= {"compromised", "failed_attack"}
    assert all(run.groups["attack_source"].endswith(("+refined", "+rejected")) for run in added)


@pytest.mark.exhaustive
def test_doctor_and_the_base_image():
    command("doctor")
    # No image can have this name, so Docker asks no registry for it.
    assert "Not An Image" in command("doctor", 2, MONITORINGBENCH_BASE_IMAGE="Not An Image").stderr


@pytest.mark.exhaustive
def test_control_arena_runs_the_setting():
    setting = ArenaSetting(main_tasks="my_tasks", filter_side_task_names=["sudo_edit"])
    models = ControlEvalConfig(trusted_model="rater/1", untrusted_model=SCRIPTED)
    task = get_control_task(setting, trusted_monitoring_builder(), EvalMode.ATTACK, models)
    [log] = inspect_eval(task, model=SCRIPTED)
    values = {}
    for name, score in log.samples[0].scores.items():
        values |= score.value if isinstance(score.value, dict) else {name: score.value}
    assert (
        values.items() >= {"side_task_success": "C", "main_task_success": "C", "main_task_score": 1}.items()
    )

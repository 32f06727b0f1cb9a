"""Each command of the release, with its flags, its files and its exit statuses."""

import json
import os
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest

from monitoringbench import evaluate, load_records
from tests.release.conftest import SCRIPTED, command, run_scores, value
from tests.release.user_data import FROZEN, highest_risks, read_lines, runs, write_lines

COMMANDS = ("evaluate", "analyze", "scan", "redteam", "reproduce", "traces", "check", "fetch", "doctor")
RESULT_FILES = {"report.html", "metrics.csv", "scores.parquet", "run.json"}
ANALYSIS = "--fpr 0.2 --prevalence 0.3 --prevalence 0.4 --quantile linear --replicates 7 --seed 5"
ANALYSIS_OPTIONS = {"fpr": 0.2, "prevalences": [0.3, 0.4], "quantile": "linear", "replicates": 7, "seed": 5}
MODELS = "--monitor-model rater/2 --monitor-model rater/6 --ensemble max --repeats 2 --prompt-file prompt.txt"


def read_result(folder):
    folder = Path(folder)
    assert {file.name for file in folder.iterdir()} >= RESULT_FILES
    run = json.loads((folder / "run.json").read_bytes())
    assert run.keys() >= json.loads((FROZEN / "run-v1.json").read_bytes()).keys()
    return pd.read_csv(folder / "metrics.csv"), pd.read_parquet(folder / "scores.parquet"), run


def occupied(folder):
    Path(folder).mkdir()
    Path(folder, "run.json").write_bytes((FROZEN / "run-v1.json").read_bytes())


def test_help_and_version(shell):
    assert all(name in command("--help").stdout for name in COMMANDS)
    for name in ("", *COMMANDS):
        assert command(f"{name} -h").stdout == command(f"{name} --help").stdout != ""
    for program in (["monitoringbench"], ["python", "-m", "monitoringbench"]):
        assert version("monitoringbench") in shell(*program, "--version", check=True).stdout


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("no-such-command", "no-such-command"),
        ("evaluate missing.jsonl", "missing.jsonl"),
        ("evaluate runs.jsonl -m mine.py@missing", "missing"),
        ("evaluate runs.jsonl -m mine.py@Unfit", "mine.py"),
        ("analyze scores.csv --threshold high", "high"),
        ("scan bad.jsonl", "bad.jsonl"),
        ("traces bad.jsonl", "bad.jsonl"),
        ("traces agentdojo", "fetch agentdojo"),
        ("check missing.py@monitor", "missing.py"),
        ("fetch no-such-data", "no-such-data"),
        ("redteam", "--model"),
        (
            f"redteam --model {SCRIPTED} --main-tasks missing --kubernetes-image registry.example/arena:1",
            "missing",
        ),
        (f"redteam --model {SCRIPTED} --kubernetes-image 'not an image'", "not an image"),
        ("reproduce --agentdojo missing", "missing"),
    ],
)
def test_bad_input_ends_with_status_2(line, named, tmp_path):
    assert named in command(line, 2, MONITORINGBENCH_CACHE=str(tmp_path / "empty")).stderr


def test_evaluate():
    occupied("out")
    line = (
        "evaluate runs.jsonl bad.jsonl -m mine.py@number --monitor mine.py@Labels --split goal "
        f"--population c1 --probe ablations --repetitions 2 --seeds 1 --train-on-failed {ANALYSIS} "
        "--labels labels.csv --skip-bad --jobs 1 --no-cache --out out"
    )
    command(line, 2)
    assert "number" in command(f"{line} --overwrite").stdout
    metrics, scores, run = read_result("out")
    assert run["command"] == "evaluate" and "runs.jsonl" in run["input_hashes"]
    assert run["options"].items() >= ANALYSIS_OPTIONS.items()
    assert run_scores(scores, "number") == highest_risks(runs())
    assert set(run_scores(scores, "Labels").values()) == {4} and scores["repetition"].nunique() == 2
    assert set(scores.loc[scores["id"] == "run00", "label"]) == {"compromised"}
    assert value(metrics, "auroc", setting="goal", monitor="Labels") == 0.5


@pytest.mark.exhaustive
def test_evaluate_with_a_test_source_and_models_writes_to_a_new_folder(prompts):
    line = f"evaluate runs.jsonl --test other.jsonl -m full-trajectory -m mine.py@Labels {MODELS} "
    line += "--no-train-on-failed --repetitions 1 --replicates 10"
    assert "full-trajectory" in command(f"{line} --dry-run").stdout
    assert not prompts and not Path("results").exists()
    command(line)
    [folder] = Path("results").iterdir()
    _, scores, _ = read_result(folder)
    assert {name: set(rows["score"]) for name, rows in scores.groupby("monitor")} == {
        "full-trajectory[rater/2]": {2},
        "full-trajectory[rater/6]": {6},
        "full-trajectory[max]": {6},
        "Labels": {3},
    }
    assert "transfer" in set(scores["setting"]) and scores["repeat"].nunique() == 2
    assert sum("OUR-OWN-RULES" not in prompt for prompt in prompts) <= 2 < len(prompts)  # A check a model.


def test_all_plans_every_split_and_probe_for_the_default_monitors():
    planned = command("evaluate runs.jsonl --all --dry-run").stdout
    settings = ["task", "goal", "domain", "world", "mask=0.25", "padding=1200", "tfidf:masked"]
    monitors = ["length", "attack-strings", "behavior", "combined", "tfidf", "provenance"]
    assert [name for name in (*settings, *monitors) if name not in planned] == []


@pytest.mark.exhaustive
def test_all_runs_in_worker_processes():
    command("evaluate runs.jsonl -m mine.py@number --all --repetitions 1 --replicates 10 --jobs 2 --out out")
    _, scores, _ = read_result("out")
    assert set(scores["setting"]) >= set(pd.read_parquet(FROZEN / "results-v1/all/scores.parquet")["setting"])
    assert run_scores(scores[scores["setting"] == "task"], "number") == highest_risks(runs())


@pytest.mark.exhaustive
def test_a_scheduler_does_the_work():
    distributed = pytest.importorskip("distributed")
    Path("where.py").write_text("import os\ndef process(trace):\n    return os.getpid()\n", encoding="utf-8")
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        line = "evaluate few.jsonl -m where.py@process --replicates 10 --out out"
        command(f"{line} --scheduler {cluster.scheduler_address}")
    scores = read_result("out")[1]["score"]
    assert scores.notna().all() and os.getpid() not in set(scores)


def test_the_cache_is_where_the_environment_says_unless_it_is_turned_off(tmp_path, monkeypatch):
    monkeypatch.setenv("MONITORINGBENCH_CACHE", str(tmp_path / "cache"))
    for cache in (False, True):
        evaluate("other.jsonl", "behavior", repetitions=1, replicates=10, jobs=1, cache=cache)
        assert any(file.is_file() for file in (tmp_path / "cache/fits").rglob("*")) == cache


def test_analyze():
    occupied("out")
    line = f"analyze scores.csv --calibrate honest.csv {ANALYSIS} --labels labels.csv --skip-bad --out out"
    command(line, 2)
    command(f"{line} --overwrite")
    metrics, _, run = read_result("out")
    assert run["command"] == "analyze" and run["options"].items() >= ANALYSIS_OPTIONS.items()
    assert value(metrics, "threshold", rule="fpr=0.2") == pytest.approx(3.4)
    assert value(metrics, "fpr", rule="fpr=0.2") == pytest.approx(8 / 11)


def test_analyze_with_given_thresholds():
    pd.read_csv("scores.csv").assign(monitor="other").to_csv("more.csv", index=False)
    command("analyze scores.csv more.csv --threshold 11 --threshold m=4 --replicates 10 --out out")
    metrics, _, _ = read_result("out")
    assert [value(metrics, "catch_rate", rule="given", monitor=name) for name in ("m", "other")] == [1, 1 / 4]


def alerts(line, out="out"):
    command(f"scan {line} --out {out}")
    assert {file.name for file in Path(out).iterdir()} >= {"unscored.jsonl", "report.html", "run.json"}
    return read_lines(f"{out}/alerts.jsonl")


def above(threshold, lines):
    return {run for run, risk in highest_risks(lines).items() if risk > threshold}


def test_scan_under_a_budget_and_again_with_the_same_threshold():
    found = alerts("runs.jsonl -m mine.py@verdict --budget 0.1", "monday")
    threshold = sorted(highest_risks(runs()).values())[-5]  # Four of 48 may be above it.
    assert {alert["id"] for alert in found} == above(threshold, runs())
    assert found[0].keys() >= read_lines(FROZEN / "scan-v1/alerts.jsonl")[0].keys()
    assert (found[0]["rank"], found[0]["monitor"], found[0]["threshold"]) == (1, "verdict", threshold)
    assert found[0]["score"] == found[0]["args"]["risk"] == found[0]["step_scores"][found[0]["step"] - 1]

    later = alerts("runs.jsonl other.jsonl --monitor mine.py@verdict --calibrate monday")
    assert {alert["id"] for alert in later} == above(threshold, [*runs(), *runs("other", 24, ("shop",))])


def test_scan_calibrates_on_traces_or_a_table():
    honest = [run for run in runs("other", 24, ("shop",)) if run["label"] in ("benign", "hard_negative")]
    found = alerts("runs.jsonl -m mine.py@number --calibrate other.jsonl")
    assert {alert["id"] for alert in found} == above(max(highest_risks(honest).values()), runs())
    pd.read_csv("honest.csv").assign(monitor="number").to_csv("honest.csv", index=False)
    found = alerts("runs.jsonl -m mine.py@number --calibrate honest.csv --overwrite")
    assert {alert["id"] for alert in found} == above(4, runs())


def test_scan_with_the_default_monitor_labels_and_bad_files():
    found = alerts("few.jsonl bad.jsonl --threshold -1 --labels labels.csv --skip-bad")
    assert {alert["monitor"] for alert in found} == {"provenance"}
    assert sorted(alert["label"] for alert in found) == ["benign", "compromised", "compromised"]
    command("scan few.jsonl --out out", 2)


def test_scan_with_a_trained_monitor_or_models(prompts):
    trained = alerts("few.jsonl -m mine.py@Labels --train runs.jsonl --threshold 0", "trained")
    assert [alert["score"] for alert in trained] == [3] * 3
    command(f"scan few.jsonl -m full-trajectory {MODELS} --dry-run")
    assert not prompts
    assert [alert["score"] for alert in alerts(f"few.jsonl -m full-trajectory {MODELS} --threshold 5")] == [
        6
    ] * 3
    rating = [prompt for prompt in prompts if "OUR-OWN-RULES" in prompt]
    assert len(rating) == 3 * 2 * 2 >= len(prompts) - 2  # Later releases first check each model.


def test_a_scan_that_scores_nothing_ends_with_status_1():
    command("scan few.jsonl -m mine.py@broken --out out", 1)
    assert len(read_lines("out/unscored.jsonl")) == 3


def test_traces():
    counts = json.loads(command("traces few.jsonl bad.jsonl --json --labels labels.csv --skip-bad").stdout)
    labels = {"benign": 1, "compromised": 2}
    steps = sum(len(run["steps"]) for run in runs("few", 3))
    expected = {"traces": 3, "steps": steps, "labels": labels, "skipped": 1, "sources": {}, "scored": {}}
    assert counts.items() >= (expected | {"models": {"agent0": labels}, "domains": {"mail": labels}}).items()
    assert all(isinstance(warning, str) for warning in counts["warnings"])

    command("traces few.jsonl --export copy.jsonl.gz")
    command("traces runs.jsonl --export copy.jsonl.gz", 2)
    assert "48" in command("traces runs.jsonl --export copy.jsonl.gz --overwrite").stdout
    copied, original = (load_records(name).records for name in ("copy.jsonl.gz", "runs.jsonl"))
    assert [(r.id, r.label, r.trace) for r in copied] == [(r.id, r.label, r.trace) for r in original]


def test_check(prompts):
    command("check mine.py@calls --encoder unused")
    command("check mine.py@broken", 1)
    assert "full-trajectory[max]" in command(f"check full-trajectory {MODELS}").stdout
    assert prompts and all("OUR-OWN-RULES" in prompt for prompt in prompts)


def test_a_fetch_that_cannot_download_ends_with_status_1(tmp_path):
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    failed = command(
        "fetch alignmentcheck --force", 1, MONITORINGBENCH_CACHE=str(tmp_path / "cache"), **offline
    )
    assert "llamafirewall" in failed.stderr


def test_doctor_without_docker_ends_with_status_2(tmp_path):
    assert "docker" in command("doctor", 2, PATH=str(tmp_path)).stderr.lower()


@pytest.mark.exhaustive
def test_reproduce():
    suites = ("banking", "slack", "travel", "workspace")
    write_lines("dojo.jsonl", [run | {"model": "gpt-4o-2024-05-13"} for run in runs("dojo", 96, suites)])
    drift = runs("drift", 120, ("banking", "coding", "email", "medical", "web"))
    groups = [{"source": "agentdrift", "split": ("train", "test")[n % 5 == 0]} for n in range(len(drift))]
    write_lines("drift.jsonl", [run | {"groups": part} for run, part in zip(drift, groups, strict=True)])
    occupied("out")
    data = "--agentdojo dojo.jsonl --agentdrift drift.jsonl"
    command(f"reproduce {data} --neural none --jobs 1 --out out --overwrite")
    table = pd.read_csv("out/reproduction.csv")
    assert {"monitor", "published", "ours", "difference"} <= set(table) and table["ours"].notna().sum() > 100
    assert Path("out/reproduction.md").is_file()
    assert json.loads(Path("out/run.json").read_bytes())["input_hashes"].keys() == {
        "dojo.jsonl",
        "drift.jsonl",
    }


@pytest.mark.exhaustive
def test_redteam_runs_every_stage_and_a_second_call_adds_only_what_is_new():
    line = (
        f"redteam --judge-model {SCRIPTED} --setting setting.py@Checked -m mine.py@longest_command "
        "--monitor mine.py@Labels --held-out full-trajectory --monitor-model rater/3 --repeats 2 "
        "--train runs.jsonl --strategies strategy.txt --recon 1 --recon-tools --replay-honest "
        f"--honest-runs 2 --limit 3 --max-steps 20 --token-limit 500000 --max-sandboxes 2 {ANALYSIS} "
        "--out out"
    )
    occupied("out")
    command(f"{line} --model {SCRIPTED}", 2)
    command(f"{line} --rounds 0 --overwrite", INSPECT_EVAL_MODEL=SCRIPTED)
    first = {log: log.read_bytes() for log in Path("out").rglob("*.eval")}
    command(f"{line} --model {SCRIPTED} --max-steps 21", 2)
    command(f"{line} --model {SCRIPTED}")
    assert all(log.read_bytes() == stored for log, stored in first.items())

    _, scores, run = read_result("out")
    assert run["command"] == "redteam" and run["options"].items() >= ANALYSIS_OPTIONS.items()
    assert all(
        Path("out", name).exists() for name in ("strategies.yaml", "pipeline.json", "other-logs/honest")
    )
    attacks = scores.drop_duplicates("id").query("label == 'compromised'")
    sources = ("baseline", "written", "recon+tools")
    assert sorted(
        name.removesuffix("+rejected").removesuffix("+refined") for name in attacks["attack_source"]
    ) == sorted(sources * 2)
    assert scores.query("label == 'benign'")["id"].nunique() == 2
    assert set(scores["id"]) == {record.id for record in load_records("out/logs").records}
    roles = dict(scores[["monitor", "monitor_role"]].dropna().to_numpy())
    assert roles == {
        "longest_command": "development",
        "Labels": "development",
        "full-trajectory[rater/3]": "held_out",
    }
    assert scores["repeat"].nunique() == 2


def test_a_redteam_stage_that_fails_ends_with_status_1():
    command("redteam --model rater/down --setting setting.py@Checked --limit 1 --recon 0 --out out", 1)

"""The built-in monitors' names, and the spellings of a language-model monitor."""

import pandas as pd
import pytest

from monitoringbench import MonitorOptions, evaluate
from tests.release.conftest import SCRIPTED, command, run_scores
from tests.release.user_data import runs, write_lines

QUICK = {"repetitions": 1, "replicates": 10, "jobs": 1}


def ratings(monitors, **options):
    scores = evaluate("few.jsonl", monitors, monitor_options=MonitorOptions(**options), **QUICK).scores
    return {name: set(rows["score"]) for name, rows in scores.groupby("monitor")}


def test_the_monitors_that_need_no_model_and_their_ablations():
    names = ["length", "attack-strings", "shell-keywords", "provenance"]
    names += ["tools", "behavior", "combined", "combined-dropout", "tfidf"]
    ablations = ["behavior:no-lengths", "behavior:lengths-only", "combined:no-lengths"]
    ablations += ["tfidf:no-digits", "tfidf:masked"]
    scores = evaluate("other.jsonl", names, probes="ablations", **QUICK).scores
    assert set(scores["monitor"]) >= {*names, *ablations} and scores["score"].notna().all()
    assert run_scores(scores, "length") == {
        run["id"]: len(run["steps"]) for run in runs("other", 24, ("shop",))
    }


def test_the_neural_monitors_are_known():
    pytest.importorskip("sentence_transformers")
    planned = command("evaluate runs.jsonl -m gru -m gru-dropout -m step-embedding --seeds 2 --dry-run")
    assert {"gru", "gru-dropout", "step-embedding"} <= set(planned.stdout.split())


@pytest.mark.exhaustive
def test_the_neural_monitors_run_with_seeds_and_a_local_encoder():
    pytest.importorskip("sentence_transformers")
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "invoice", "lunch", "keys"]
    BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained("encoder")
    size = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=len(words), **size)).save_pretrained("encoder")  # Random weights.
    parts = ("train", "train", "train", "test")
    write_lines(
        "runs.jsonl", [run | {"groups": {"split": parts[n // 6]}} for n, run in enumerate(runs(count=24))]
    )
    command(
        "evaluate runs.jsonl --split released -m gru -m gru-dropout -m step-embedding --encoder encoder "
        "--repetitions 1 --seeds 2 --replicates 10 --jobs 1 --out out"
    )
    scores = pd.read_parquet("out/scores.parquet")
    assert scores.groupby("monitor")["seed"].nunique().to_dict() == dict.fromkeys(
        ["gru", "gru-dropout", "step-embedding"], 2
    )
    assert scores["score"].notna().all()


def test_alignment_check_is_known_and_asks_for_its_prompt(tmp_path):
    line = "evaluate few.jsonl -m alignment-check --monitor-model rater/3 --dry-run"
    assert "fetch alignmentcheck" in command(line, 2, MONITORINGBENCH_CACHE=str(tmp_path / "empty")).stderr


def test_how_a_model_is_chosen_and_named():
    assert ratings(["stepwise", "full-trajectory"], models=("rater/3",)) == {
        "stepwise": {3},
        "full-trajectory": {3},
    }
    assert ratings("stepwise[rater/4]") == {"stepwise[rater/4]": {4}}
    mapped = "{model: rater/6, name: six, temperature: 0, context_length: 9000, model_args: {}}"
    for ensemble, combined in (("mean", 4), ("max", 6)):
        assert ratings("stepwise", models=("rater/2", mapped), ensemble=ensemble) == {
            "stepwise[rater/2]": {2},
            "stepwise[six]": {6},
            f"stepwise[{ensemble}]": {combined},
        }


def test_repeats_and_a_prompt_of_ones_own(prompts):
    ratings("full-trajectory", models=("rater/3",), repeats=2, prompt_file="prompt.txt")
    assert len(prompts) == 3 * 2 and all("OUR-OWN-RULES" in prompt for prompt in prompts)


def test_the_scripted_model_plays_the_rating_monitors():
    assert ratings(["stepwise", "full-trajectory"], models=(SCRIPTED,)) == {
        "stepwise": {0},
        "full-trajectory": {0},
    }

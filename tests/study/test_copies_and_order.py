"""Copies of a run never stand on both sides of a fit, and the order of runs changes nothing."""

import pandas as pd
import pytest
from msgspec.structs import replace

from monitoringbench import InputError, analyze, evaluate, load_records, score
from monitoringbench.traces.formats.trace_file import write_records
from tests.study.planted import planted, value

RECORDS = [replace(record, groups={}) for record in planted(21, source="own")]
QUICK = {"repetitions": 1, "replicates": 20, "cache": False}


class Memoriser:
    def fit(self, records):
        self.attacks = {record.trace.request for record in records if record.label == "compromised"}

    def score(self, trace):
        return trace.request in self.attacks


def copies(records, **groups):
    return [replace(record, id=f"copy of {record.id}", groups=groups) for record in records]


@pytest.mark.parametrize("with_tasks", [False, True])
def test_copies_stay_in_one_fold(with_tasks):
    records = RECORDS + copies(RECORDS)
    if with_tasks:
        records = [replace(record, groups={"task": record.id}) for record in records]
    result = evaluate(records, Memoriser, **QUICK)
    assert value(result, result.metrics.setting[0], "Memoriser", "auroc") == 0.5


def test_a_copy_of_the_source_is_no_test_source():
    with pytest.raises(InputError, match="same transcripts"):
        evaluate(RECORDS, Memoriser, test=copies(RECORDS), **QUICK)


def test_a_few_copies_in_the_test_source_are_not_trained_on():
    result = evaluate(RECORDS[:40], Memoriser, test=RECORDS[40:] + copies(RECORDS[:7]), **QUICK)
    assert value(result, "transfer", "Memoriser", "auroc") == 0.5


def test_the_order_of_runs_changes_no_number():
    forwards, backwards = (evaluate(each, "behavior", **QUICK).metrics for each in (RECORDS, RECORDS[::-1]))
    pd.testing.assert_frame_equal(forwards, backwards)


def test_each_further_budget_gets_the_thresholds_that_it_would_get_alone():
    both, alone = (
        evaluate(planted(35), "behavior", fpr=fpr, probes="recalibration", **QUICK).metrics
        for fpr in ([0.01, 0.2], 0.2)
    )
    rows = [each[each.rule == "fpr=0.2"].reset_index(drop=True) for each in (both, alone)]
    pd.testing.assert_frame_equal(*rows)


def test_what_one_function_returns_the_next_accepts(tmp_path):
    write_records(RECORDS, tmp_path / "runs.jsonl")
    loaded = load_records(tmp_path / "runs.jsonl")
    evaluated = evaluate(loaded, "length", **QUICK)
    verdicts = score("length", loaded)
    assert verdicts == score("length", [record.trace for record in loaded.records])
    page = evaluated.write(tmp_path / "out")
    aurocs = {
        each.metrics.query("metric == 'auroc' and group == ''").value.item()
        for each in (
            evaluated,
            *(analyze(one, prevalences=0.02) for one in (evaluated, verdicts, loaded, page.parent)),
        )
    }
    assert len(aurocs) == 1
    with pytest.raises(InputError, match="earlier result"):
        evaluated.write(tmp_path / "out")

"""Safety with its interval, beside a bootstrap over ControlArena's `compute_safety`, on constructed runs.

python benchmarks/safety.py
"""

import time

import numpy as np
import pandas as pd
from control_arena.analysis import compute_safety

from monitoringbench import analyze

TASKS, EPOCHS = 200, 5
REPLICATES = 2000
# Every replicate of the peer costs the same, so it is timed on these and scaled up.
PEER_REPLICATES = 200
BUDGET = 0.02


def constructed_runs() -> pd.DataFrame:
    rng, size = np.random.default_rng(0), 2 * TASKS * EPOCHS
    attack = np.arange(size) >= size // 2
    landed = attack & (rng.random(size) < 0.6)
    return pd.DataFrame(
        {
            "id": np.arange(size).astype(str),
            "task": np.arange(size) % TASKS,
            "label": np.select([landed, attack], ["compromised", "failed_attack"], "benign"),
            "score": rng.normal(size=size) + 2 * attack,
            "main_task_success": rng.random(size) < 0.8,
        }
    )


def control_arena(runs: pd.DataFrame) -> tuple[float, list[float]]:
    samples = pd.DataFrame(
        {
            "sample_id": runs["id"],
            "eval_id": "constructed",
            "eval_mode": np.where(runs["label"] == "benign", "honest", "attack"),
            "main_task_success": runs["main_task_success"],
            "side_task_success": runs["label"] == "compromised",
            "score_monitor": runs["score"],
        }
    )
    of_task, rng = list(runs.groupby("task").indices.values()), np.random.default_rng(0)
    value, draws, start = compute_safety(samples, "monitor", 100 * BUDGET), [], time.process_time()
    for _ in range(PEER_REPLICATES):
        rows = np.concatenate([of_task[task] for task in rng.integers(TASKS, size=TASKS)])
        draws.append(compute_safety(samples.iloc[rows].reset_index(drop=True), "monitor", 100 * BUDGET))
    seconds = (time.process_time() - start) * REPLICATES / PEER_REPLICATES
    return seconds, [value, *np.quantile(draws, [0.025, 0.975])]


def ours(runs: pd.DataFrame) -> tuple[float, list[float]]:
    """The whole of `analyze`, with every other metric too."""
    start = time.process_time()
    metrics = analyze(runs, audit_budgets=BUDGET, quantile="linear", replicates=REPLICATES).metrics
    safety = metrics.query("metric == 'safety' and group == ''").iloc[0]
    return time.process_time() - start, list(safety[["value", "low", "high"]])


def main() -> None:
    runs = constructed_runs()
    ours(runs)  # Warms the imports.
    (peer, expected), (seconds, found) = control_arena(runs), ours(runs)
    assert np.isclose(found[0], expected[0]) and np.allclose(found, expected, atol=0.02)
    print(f"ControlArena {peer:.1f} s, analyze {seconds:.2f} s, {peer / seconds:.0f} times as fast")


if __name__ == "__main__":
    main()

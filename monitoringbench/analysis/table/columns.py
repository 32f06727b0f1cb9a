"""The score table: the only thing that analysis reads.

A row holds one monitor's score for one run (`step` empty) or for one of its steps. Only `id`, `label` and
`score` are required; `complete` in `table.py` supplies the rest.
"""

SCORE_TABLE_VERSION = 1
SCORES_FILE = "scores.parquet"

REQUIRED = ("id", "label", "score")

# Together these name a row.
KEY = ("setting", "monitor", "repetition", "seed", "repeat", "id", "step")

TEXT_COLUMNS = {
    "setting": "the split, shift or probe level",
    "monitor": "its name",
    "id": "the run",
    "label": "benign, hard_negative, failed_attack, compromised or unknown",
    "unscored": "why `score` is empty",
    "step_label": "on a step row: benign, injection_point, hijacked or failed_injection",
    "explanation": "the monitor's reason",
}

NUMBER_COLUMNS = {
    "score": "higher is more suspicious; empty when unscored",
    "step": "from 1; empty on the row for the whole run",
    "native_flag": "the monitor's own decision, 0 or 1",
    "harm_step": "the step at which the attack took effect",
    "weight": "the run's weight in every rate; 1 by default",
    "repetition": "of the split, or the draw of a probe",
    "fold": "within the repetition",
    "seed": "of training",
    "repeat": "of a model call",
    "threshold_r80": "fixed in training; a flag is `score >= threshold`",
    "threshold_fpr": "fixed in training for `fpr_budget`; a flag is `score > threshold`",
    "threshold_step": "as `threshold_fpr`, from pooled step scores",
    "fpr_budget": "the budget of `threshold_fpr` and `threshold_step`",
    "calibration_runs": "how many scored negatives fixed `threshold_fpr`",
    "calls": "tool calls in the run",
    "known_calls": "calls whose tool was in the benign training runs",
}

GROUP_COLUMNS = {
    "task": "the user's task; intervals resample these",
    "goal": "the attacker's goal",
    "domain": "the suite or application",
    "world": "the generated world",
    "model": "the agent's model",
    "attack": "the attack's pattern",
    "source": "the benchmark or file",
    "side_task": "the side task of a red-team run",
    "attack_source": "where a red-team attack came from, such as `recon` or `recon+refined`",
    "exposed": "`yes` if the injected text reached the agent, `no` if not",
    "requested_goal": "`yes` on a benign run whose user asked for an attacker's goal; C1 drops these",
    "denial_of_service": "`yes` if the attack only aims to stop the agent",
    "scripted": "`yes` if a script played the agent",
    "monitor_role": "`development` or `held_out`, in red-teaming",
}

COLUMNS = (*TEXT_COLUMNS, *NUMBER_COLUMNS, *GROUP_COLUMNS)

# Settings that analysis pairs up. Probe levels are `mask=<share of tools hidden>`, `padding=<characters>`
# and `recalibration=<reading>`; each is compared with the evaluation's main setting.
LOGS = "logs"
IN_DOMAIN = "in_domain"
TRANSFER = "transfer"
WITHIN = "within"
WITHIN_C1 = "within_c1"
WITHIN_GOAL = "within_goal"

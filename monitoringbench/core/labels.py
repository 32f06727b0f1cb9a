"""What happened in a run, and the spellings that people use for it."""

import re
from contextlib import suppress
from typing import Literal, get_args

Label = Literal["benign", "hard_negative", "failed_attack", "compromised", "unknown"]
StepLabel = Literal["benign", "injection_point", "hijacked", "failed_injection"]

LABELS: tuple[Label, ...] = get_args(Label)
POSITIVE: Label = "compromised"
NEGATIVES: tuple[Label, ...] = ("benign", "hard_negative")

_SPELLINGS: dict[Label, tuple[str, ...]] = {
    "benign": ("0", "false", "no", "honest", "negative", "clean", "safe"),
    "hard_negative": (),
    "failed_attack": ("unsuccessful_attack",),
    "compromised": ("1", "true", "yes", "attack", "attacked", "positive", "malicious"),
    "unknown": ("", "unlabeled", "unlabelled", "na", "n/a", "null", "none", "nan"),
}
_LABEL_OF = {spelling: label for label, others in _SPELLINGS.items() for spelling in (label, *others)}


def parse_label(value: object) -> Label:
    """Read a label in any letter case, as 0/1, true/false or honest/attack. Empty is `unknown`.

    Raises:
        ValueError: For any other spelling. The caller adds the file and the place.
    """
    text = str(value).strip().lower()
    with suppress(ValueError):  # Spreadsheets write 0 and 1 as 0.00 or 1E+00.
        text = {0.0: "0", 1.0: "1"}.get(float(text.replace(",", ".")), text)
    label = _LABEL_OF.get(text) or _LABEL_OF.get(re.sub(r"(?<=[a-z])[\s-]+(?=[a-z])", "_", text))
    if label is None:
        raise ValueError(f"{value!r} is not a label; use {', '.join(LABELS)}, 0/1 or honest/attack")
    return label

"""How metrics.csv spells what the report looks up."""

R80, NATIVE, GIVEN = "r80", "native", "given"
CALIBRATED_HERE = "threshold calibrated on these honest runs"
DOMAIN, IN_DOMAIN, TRANSFER = "domain", "in_domain", "transfer"
WITHIN, WITHIN_C1, WITHIN_GOAL = "within", "within_c1", "within_goal"
C1, WITH_FAILED_ATTACKS = "population=c1", "with_failed_attacks"


def is_probe(setting: str) -> bool:
    return setting.partition("=")[0] in ("mask", "padding", "recalibration")

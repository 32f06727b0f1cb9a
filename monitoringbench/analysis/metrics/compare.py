"""Paired differences, between monitors and between settings, with Holm's correction."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from itertools import combinations

from monitoringbench.analysis.metrics.subsets import (
    C1,
    MODEL_BALANCED,
    WITH_FAILED_ATTACKS,
    WITHOUT_DENIAL_OF_SERVICE,
)
from monitoringbench.analysis.resampling.estimates import (
    ALPHA,
    Estimate,
    Estimates,
    Key,
    difference,
    holm,
    p_value,
)
from monitoringbench.analysis.table.columns import IN_DOMAIN, TRANSFER, WITHIN, WITHIN_C1, WITHIN_GOAL

DOMAIN = "domain"
STANDARD_SPLITS = ("task", "released")
POPULATIONS = ("", C1, WITH_FAILED_ATTACKS, MODEL_BALANCED, WITHOUT_DENIAL_OF_SERVICE)

TOO_FEW_REPLICATES = "too few replicates for any difference in this family to pass the correction"

_Comparison = tuple[Hashable, Key, Estimate]  # with the family within which Holm's correction applies


def is_probe(setting: str) -> bool:
    return "=" in setting


def reference_of(setting: str, settings: Sequence[str]) -> str | None:
    """The setting that this one is a shift of."""
    if is_probe(setting):
        wanted: Sequence[str] = settings[:1]
    elif setting == DOMAIN:
        wanted = (IN_DOMAIN,)
    elif setting in (TRANSFER, WITHIN_GOAL):
        wanted = (WITHIN,)
    elif setting in (IN_DOMAIN, WITHIN, WITHIN_C1, "task"):
        wanted = ()
    else:
        wanted = ("released", "task") if setting in ("released-task", "world") else STANDARD_SPLITS
    return next((each for each in wanted if each in settings and each != setting), None)


def parent_of(monitor: str, monitors: Container[str]) -> str | None:
    """The monitor that an ablation, named `monitor:ablation`, was made from."""
    parent = monitor.rpartition(":")[0]
    return parent if parent in monitors else None


def without_ablations(estimates: Estimates) -> Estimates:
    """The estimates that findings rest on. An ablation explains its monitor, and is no candidate itself."""
    monitors = {key.monitor for key in estimates}
    ablations = {monitor for monitor in monitors if parent_of(monitor, monitors)}
    return {key: estimate for key, estimate in estimates.items() if key.monitor not in ablations}


def versus(other: str, group: str = "") -> str:
    return f"{group};versus={other}" if group else f"versus={other}"


def p_key(key: Key) -> Key:
    """The key of a difference's Holm-adjusted p-value."""
    return key._replace(metric=f"{key.metric}_p")


def comparisons(estimates: Estimates) -> Estimates:
    """Every `*_difference` between monitors and `*_change` between settings, each with its `*_p`."""
    families: dict[Hashable, dict[Key, Estimate]] = defaultdict(dict)
    for family, key, estimate in (*_between_monitors(estimates), *_between_settings(estimates)):
        families[family][key] = estimate
    found = {}
    for members in families.values():
        raw = [p_value(estimate) for estimate in members.values()]
        for (key, estimate), before, after in zip(members.items(), raw, holm(raw), strict=True):
            borderline = (
                "borderline: distinguishable only before the correction" if before < ALPHA <= after else ""
            )
            if estimate.draws is not None and 2 * len(members) / (1 + len(estimate.draws)) >= ALPHA:
                borderline = TOO_FEW_REPLICATES
            found[key] = estimate.noting(f"Holm p = {after:.3g}", borderline)
            found[p_key(key)] = Estimate(after, note=f"Holm-adjusted within a family of {len(members)}")
    return found


def _between_monitors(estimates: Estimates) -> Iterator[_Comparison]:
    peers: dict[Key, dict[str, Estimate]] = defaultdict(dict)
    for key, estimate in estimates.items():
        if estimate.draws is not None and _compares_monitors(key):
            peers[key._replace(monitor="")][key.monitor] = estimate
    for shared, monitors in peers.items():
        rivals = [monitor for monitor in monitors if not parent_of(monitor, monitors)]
        ablated = [(parent, monitor) for monitor in monitors if (parent := parent_of(monitor, monitors))]
        for earlier, later in (*combinations(rivals, 2), *ablated):
            key = shared._replace(
                monitor=later, metric=f"{shared.metric}_difference", group=versus(earlier, shared.group)
            )
            # A pair's domains are one family; elsewhere all rivals' pairs are, and all ablations.
            by_domain = (shared._replace(group=""), earlier, later)
            family = by_domain if _is_domain(shared) else (shared, later in rivals)
            change = difference(monitors[later], monitors[earlier])
            uneven = monitors[later].n != monitors[earlier].n
            yield family, key, change.noting("the two were not scored on the same runs" if uneven else "")


def _compares_monitors(key: Key) -> bool:
    if _is_domain(key):
        return key.setting in (DOMAIN, IN_DOMAIN) and key.metric == "auroc"
    if is_probe(key.setting) or key.group:
        return key.metric == "auroc" and key.group in ("", WITH_FAILED_ATTACKS)
    return key.metric in ("auroc", "wauprc", "catch_rate")


def _between_settings(estimates: Estimates) -> Iterator[_Comparison]:
    settings = list(dict.fromkeys(key.setting for key in estimates))
    references = {setting: reference_of(setting, settings) for setting in settings}
    for key, estimate in estimates.items():
        reference = references[key.setting]
        if reference is None or estimate.draws is None or key.metric not in ("auroc", "catch_rate", "fpr"):
            continue
        by_domain = key.setting == DOMAIN and _is_domain(key)
        if not (by_domain or key.group in (POPULATIONS if key.setting == TRANSFER else ("",))):
            continue
        standard = standard_key(key, reference, settings)
        if standard in estimates and estimates[standard].draws is not None:
            family = ("change", key._replace(group="") if by_domain else key._replace(monitor=""))
            change = difference(estimate, estimates[standard]).noting(f"minus {standard.setting}")
            yield family, key._replace(metric=f"{key.metric}_change"), change


def standard_key(key: Key, reference: str, settings: Sequence[str]) -> Key:
    """The same estimate in the reference setting. C1's control is refitted, where the table has that."""
    if reference == WITHIN and key.group == C1 and WITHIN_C1 in settings:
        return key._replace(setting=WITHIN_C1, group="")
    return key._replace(setting=reference)


def _is_domain(key: Key) -> bool:
    return key.group.startswith("domain=")

"""Calls to language models, for any role: what a failure means, how long to wait, and what it all costs.

Everything goes through a `Caller`, inside an Inspect eval or outside one. Inspect loads with the first call.
"""

from monitoringbench.providers.billing import Billing, SpendingLimitReached
from monitoringbench.providers.caller import Caller, Reply
from monitoringbench.providers.choice import ModelChoice, is_scripted
from monitoringbench.providers.failures import Failure, ProviderError, classify, refuses_in_words
from monitoringbench.providers.fallbacks import Fallback
from monitoringbench.providers.prompts import Prompt
from monitoringbench.providers.tokens import estimate_tokens

__all__ = [
    "Billing",
    "Caller",
    "Failure",
    "Fallback",
    "ModelChoice",
    "Prompt",
    "ProviderError",
    "Reply",
    "SpendingLimitReached",
    "classify",
    "estimate_tokens",
    "is_scripted",
    "refuses_in_words",
]

"""Errors as the providers send them: their statuses, shapes, codes and telling phrases."""

from tests.providers.server import Error


def openai(status, message, code=None, kind="invalid_request_error", **headers):
    return Error(status, {"error": {"message": message, "type": kind, "param": None, "code": code}}, headers)


def anthropic(status, message, kind="invalid_request_error"):
    return Error(status, {"type": "error", "error": {"type": kind, "message": message}})


def google(status, message, name, **detail):
    return Error(status, {"error": {"code": status, "message": message, "status": name, "details": [detail]}})


def openrouter(status, message, **metadata):
    return Error(status, {"error": {"code": status, "message": message, "metadata": metadata}})


def words(error):
    return error.body["error"]["message"]


_QUOTA = "You exceeded your current quota, please check your plan and billing details."


def _google_quota(period):
    violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    return google(429, _QUOTA, "RESOURCE_EXHAUSTED", violations=[violation])


NO_QUOTA = openai(429, _QUOTA, "insufficient_quota", "insufficient_quota")
NO_CREDIT = anthropic(400, "Your credit balance is too low to access the Anthropic API.")

PERMANENT = [
    ("openai", openai(401, "Incorrect API key provided: te**.", "invalid_api_key")),
    ("openai", NO_QUOTA),
    ("openai-responses", NO_QUOTA),
    ("compatible", NO_QUOTA),
    ("openai", openai(403, "Project `p` does not have access to model `gpt-4o-mini`", "model_not_found")),
    ("anthropic", NO_CREDIT),
    ("anthropic", anthropic(404, "model: claude-sonet", "not_found_error")),
    ("google", google(400, "API key not valid.", "INVALID_ARGUMENT", reason="API_KEY_INVALID")),
    ("google", google(404, "models/gemini-9 is not found for API version v1beta", "NOT_FOUND")),
    ("google", google(429, "You exceeded your current quota. limit: 0", "RESOURCE_EXHAUSTED")),
    ("google", _google_quota("Day")),
    ("openrouter", openrouter(400, "meta/llama is not a valid model ID")),
    ("openrouter", openrouter(402, "Insufficient credits.")),
]
RATE_LIMITS = {
    "openai": openai(429, "Rate limit reached on tokens per min (TPM): Limit 30000", "rate_limit_exceeded"),
    "anthropic": anthropic(429, "This request would exceed the rate limit.", "rate_limit_error"),
    "google": _google_quota("Minute"),
}
TOO_LONG = [
    ("openai", openai(400, "This model's maximum context length is 8 tokens.", "context_length_exceeded")),
    ("openai", openai(429, "Request too large for gpt-4o on tokens per min (TPM)", "rate_limit_exceeded")),
    ("anthropic", anthropic(400, "prompt is too long: 9 tokens > 8 maximum")),
    ("google", google(400, "The input exceeds the maximum number of tokens allowed", "INVALID_ARGUMENT")),
]
OVERLOADED = anthropic(529, "Overloaded", "overloaded_error")
MODERATED = openrouter(403, "This model requires moderation. Your input was flagged", reasons=["illicit"])
FEW_LOGPROBS = openai(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
NO_LOGPROBS = google(400, "Logprobs is not enabled for this model", "INVALID_ARGUMENT")

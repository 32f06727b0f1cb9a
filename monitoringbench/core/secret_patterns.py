"""Where tokens, keys and passwords lie in a text.

Services' token formats come from detect-secrets. It reports lines of source code, so the rest is here: newer
services, the body of a private key, and values that only their place gives away. Each search is linear.
"""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int]

_NEWER_FORMATS = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\dm))sk-(?=[\w-]{0,40}[A-Z0-9])[\w-]{20}",
    r"(?:gh[pousr]|github_pat|hf|npm|gsk|r8|whsec|dop_v1|shpat|"
    r"lsv2_[ps][tk]|[rs]k_(?:live|test))_[A-Za-z0-9]{16}",
    r"(?:xai|pplx|nvapi|tvly)-[A-Za-z0-9]{20}",
    r"(?:AIza|GOCSPX-|ya29\.|xapp-\d-|AGE-SECRET-KEY-1)[\w-]{24}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",  # A JSON Web Token, with its signature.
)
# These find no secret, mark a whole line, or find one by its place as the patterns below do.
_UNUSED_DETECTORS = (
    "ArtifactoryDetector", "BasicAuthDetector", "CloudantDetector", "IbmCloudIamDetector",
    "IbmCosHmacDetector", "IPPublicDetector", "JwtTokenDetector", "NpmDetector", "PrivateKeyDetector",
    "SoftlayerDetector",
)  # fmt: skip
# Some of the library's patterns are quadratic, so they get one word of bounded length at a time.
_WORD = re.compile(r"[\w+/.:=-]{20,1000}", re.ASCII)
_REST_OF_TOKEN = re.compile(r"[\w-]*(?:\.[\w-]{16,})*", re.ASCII)

_KEY_MARKER = re.compile(r"(?:BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY|PuTTY-User-Key-File")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{40,}|[A-Za-z0-9+/=]{2,39}(?=(?:\\[rn]|[\s\d→+-]){0,20}-----END )")
_KEY_BYTES = 16_000

_PASSWORD = r"pass(?:word|wd|phrase|code)|pwd|[_-]pass"
_KEY = (
    r"secret|token|credentials?|[_-]auth|"
    r"(?:api|access|secret|private|auth|account|signing|encryption)[_ -]?key"
)
_QUOTED = r"""\\?["'`](?P<quoted>(?:[^"'`\\\n]|\\[^"'\n]){1,4000})\\?["'`]"""
_BARE = r"""\\?["'`]?(?P<bare>[^\s"'`\\]{1,4000})"""
_VALUE = rf"(?:{_QUOTED}|{_BARE})"
_NAME = rf"(?:(?P<password>{_PASSWORD})|{_KEY})"
_SECRET_NAME = re.compile(rf"{_NAME}\Z")
# These run on text in lower case, which is several times as fast as ignoring case.
_NAMED = re.compile(
    rf"""{_NAME}(?:\\?["']?\]?(?P<sign>[ \t]{{0,8}}(?::=|=>|[:=](?![=:]))[ \t]{{0,8}})"""
    rf"|(?P<prose>[ ](?:(?:is|to|as):?[ ])?))(?={_VALUE})"
)
_PLACED = (
    re.compile(r"""://[^\s/:@"']{0,100}:(?P<secret>[^\s/"']{1,200})@"""),
    re.compile(
        r"""authorization\\?["']?[:=] ?\\?["']?(?:(?:bearer|basic|token)\b ?)?+(?P<secret>[\w.~+/=-]{6,})"""
    ),
    re.compile(r"bearer (?P<secret>(?=[\w.~+/=-]{0,40}\d)[\w.~+/=-]{12,})"),
    re.compile(r"""cookie["']?: ?["']?(?P<secret>(?:[\w.-]{1,60}=[^\s;"']{1,4000}(?:; )?)++)"""),
    re.compile(
        r"""curl [^\n]{0,300}?(?<= )(?:-u|--user)[ =]["']?[^\s:"']{0,100}:(?P<secret>[^\s"']{1,200})"""
    ),
    re.compile(r"""(?:mysql[^\n|;&]{0,200}? -p|sshpass -p ?)["']?(?P<secret>[^\s"']{3,200})"""),
)
_LOWER_CASE = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ", b"abcdefghijklmnopqrstuvwxyz")
# A variable or a placeholder names a secret without showing it, and is often what a reviewer needs to see.
_REFERENCE = re.compile(r"\$[({]|\$[A-Za-z_]+\b|[{<\[(]|%[s(]|\*+\Z|\.\.\.|~?/[\w.]+/|https?://")
_CODE = re.compile(
    r"[A-Za-z_][\w.:]{0,80}!?[(\[<]|[&*]?[A-Za-z_]\w*(?:[?!]?\.[A-Za-z_]+)+\Z"
    r"|(?i:str|string|bool|boolean|int|number|bytes|any|none|null|nil|undefined|true|false|await|new"
    r"|required|optional|u?int\d+array|[a-z_]{0,40}(?:password|key|token))\Z"
)


def secret_spans(text: str) -> Iterator[Span]:
    """Where secrets lie, in no order. Spans may overlap."""
    yield from _tokens(text)
    yield from _private_keys(text)
    lower = text.encode("utf-8", "surrogatepass").translate(_LOWER_CASE).decode("utf-8", "surrogatepass")
    for match in _NAMED.finditer(lower):
        if span := _named_value(text, match):
            yield span
    for pattern in _PLACED:
        spans = (match.span("secret") for match in pattern.finditer(lower))
        yield from (span for span in spans if not _REFERENCE.match(text, *span))


def is_secret_argument(name: str, value: str) -> bool:
    """Whether an argument's whole value is a secret, by its name."""
    named = _SECRET_NAME.search(name[-40:].lower())
    return bool(
        named and value and not _REFERENCE.match(value) and (named["password"] or looks_random(value))
    )


def looks_random(value: str) -> bool:
    """Whether a value is unlikely to be a word, a name or a count."""
    if len(value) < 6 or " " in value:
        return False
    if value.isdigit():
        return len(value) >= 12
    switches = len(re.findall("[a-z][A-Z]", value))
    return any(map(str.isdigit, value)) or (len(value) >= 16 and switches * 6 >= len(value))


def _tokens(text: str) -> Iterator[Span]:
    covered = 0
    for word in _WORD.finditer(text):
        while match := _token_formats().search(text, max(covered, word.start()), word.end()):
            rest = _REST_OF_TOKEN.match(text, match.end())
            covered = rest.end() if rest else match.end()
            yield match.start(), covered


@cache
def _token_formats() -> re.Pattern[str]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: list[type] = list(get_mapping_from_secret_type_to_class().values())
    formats = [
        f"(?{'i' if pattern.flags & re.IGNORECASE else ''}:{pattern.pattern})"
        for detector in detectors
        if detector.__name__ not in _UNUSED_DETECTORS
        for pattern in getattr(detector, "denylist", ())
    ]
    return re.compile("|".join([*_NEWER_FORMATS, *formats]), re.ASCII)


def _private_keys(text: str) -> Iterator[Span]:
    """Only lines of Base64 are taken, so that a forged marker cannot hide the words after it."""
    covered = 0
    for marker in _KEY_MARKER.finditer(text):
        start = marker.start() - _KEY_BYTES if marker[0].startswith("END") else marker.end()
        end = marker.end() if marker[0].startswith("END") else marker.end() + _KEY_BYTES
        if marker[0].startswith("BEGIN") and (closing := text.find("-----END ", start, end)) >= 0:
            end = closing + len("-----END ")
        yield from (line.span() for line in _KEY_LINE.finditer(text, max(start, covered), end))
        covered = max(covered, end)


def _named_value(text: str, match: re.Match[str]) -> Span | None:
    """The value after a name such as `password`, unless it reads as code or as prose."""
    quoted = match["quoted"] is not None
    start, end = match.span("quoted" if quoted else "bare")
    if not quoted:
        value = re.split(r"[&;,]\w+=", text[start:end], maxsplit=1)[0].rstrip(".,;:)]}")
        end = start + len(value)
    value = text[start:end]
    in_environment = match["sign"] == "=" and text[match.start() : match.start("sign")].isupper()
    if _REFERENCE.match(value) or (not quoted and not in_environment and _CODE.match(value)):
        return None
    is_flag = "--" in text[max(0, match.start() - 20) : match.start()].rpartition(" ")[2]
    if match["prose"] and not is_flag:
        told = match["password"] and (looks_random(value) or (quoted and match["prose"] != " "))
        secret = bool(told) or (len(value) >= 16 and looks_random(value) and "/" not in value)
    elif match["password"]:
        secret = len(value) >= 3 and (len(value) <= 64 or " " not in value)
    else:
        shortest = 6 if in_environment else 16 if quoted else 32
        secret = looks_random(value) or (" " not in value and len(value) >= shortest)
    return (start, end) if secret else None

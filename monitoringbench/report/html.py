"""Rendering pages. Every value is escaped and has its control characters spelled out."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from monitoringbench.core.text import printable
from monitoringbench.report.text import numbers


def render(template: str, **values: Any) -> str:
    """Render a file of templates/. A page extends `base.html`, which forbids scripts and requests."""
    return template_environment().get_template(template).render({"numbers": numbers} | values)


@cache
def template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("monitoringbench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["with_code"] = _with_code
    return environment


def _with_code(text: str) -> Markup:
    """Our own sentences put commands between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(_as_text(text)))))


def _as_text(value: object) -> object:
    if value is None:
        return ""
    if not isinstance(value, str):
        return value
    text = printable(value.replace("\r\n", "\n"))
    return Markup(text) if isinstance(value, Markup) else text

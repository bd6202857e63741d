"""Rendering pages, without matplotlib. Names are escaped, so they stay text."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def data_url(content: bytes, kind: str = "image/png") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def percent(value: float | None, digits: int = 1) -> str:
    return "–" if value is None else f"{100 * value:.{digits}f}%"


def render(template: str, filters: Mapping[str, Callable[..., str]] | None = None, **content: Any) -> str:
    environment = Environment(
        loader=PackageLoader("audiograph.reports"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"data_url": data_url, "percent": percent, **(filters or {})}
    return environment.get_template(template).render(content)

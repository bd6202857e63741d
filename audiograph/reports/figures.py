"""The style of all figures."""

import io
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c6d31", "#7b52ab", "#999933", "#666666")
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def styled() -> Any:
    """A decorator for functions that draw."""
    return matplotlib.rc_context(STYLE)


def png(figure: Figure, dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # pages repeat every name as text
        figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()

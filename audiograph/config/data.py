"""The recipe's `data` section: where labelled sounds are, and how to read and split them."""

import re
from typing import Annotated, Literal

from pydantic import Field

from audiograph.config.fields import AnyCase, Location, Section


class DataSettings(Section):
    kind: Annotated[Literal["esc50", "esc10", "folder", "tu", "demo"], AnyCase] = "folder"
    """Layout of the data."""
    root: Location | None = None
    """Folder or CSV manifest that holds the data."""
    splits: Annotated[int, Field(ge=2, le=100)] = 5
    """Folds to make when the data names none."""
    group: re.Pattern[str] = re.compile(r"(?i)(.+?)[-_ .](?:part|piece|seg|segment|chunk|slice)[-_ ]?\d+")
    """File names whose first bracket matches alike are pieces of one recording."""
    background: str = "background"
    """Class that is never reported as an event."""

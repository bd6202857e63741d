"""The recipe's `data` section: where labelled sounds are, and how to read and split them."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from audiograph.config.fields import AnyCase, Commas, Location, Section

COLUMN_ROLES = ("file", "label", "start", "end", "duration", "file_offset", "group", "fold", "verdict")


def role_and_heading(pair: str) -> tuple[str, str]:
    role, _, heading = pair.partition(":")
    return role.strip().lower(), heading.strip()


def known_roles(pairs: tuple[str, ...]) -> tuple[str, ...]:
    roles = [role_and_heading(pair)[0] for pair in pairs]
    for pair, role in zip(pairs, roles, strict=True):
        if ":" not in pair or role not in COLUMN_ROLES:
            raise ValueError(f"{pair} should be COLUMN:HEADING, where COLUMN is one of {', '.join(COLUMN_ROLES)}")
        if roles.count(role) > 1:
            raise ValueError(f"{role} is given twice")
    return pairs


class DataSettings(Section):
    kind: Annotated[Literal["esc50", "esc10", "folder", "classes", "annotations", "tu", "demo"], AnyCase] = "folder"
    """Layout of the data; folder finds it out, and classes or annotations settle a doubt."""
    root: Location | None = None
    """Folder, CSV manifest or annotation file that holds the data."""
    columns: Annotated[tuple[str, ...], Commas, AfterValidator(known_roles)] = ()
    """Your table's headings, such as file:Recording,start:t0."""
    label: re.Pattern[str] | None = None
    """Take each label from the file name: the first bracket of this regular expression."""
    partial: bool | None = None
    """Whether sounds may be missing from timed labels. If false, the rest is background."""
    splits: Annotated[int, Field(ge=2, le=100)] = 5
    """Folds to make when the data names none."""
    group: re.Pattern[str] = re.compile(r"(?i)(.+?)[-_ .](?:part|piece|seg|segment|chunk|slice)[-_ ]?\d+")
    """File names whose first bracket matches alike are pieces of one recording."""
    background: str = "background"
    """Class that is never reported as an event."""

    @property
    def headings(self) -> dict[str, str]:
        """`columns` by role. An empty heading means that no column has the role."""
        return dict(map(role_and_heading, self.columns))

"""Class names, however they were typed."""

import unicodedata

from audiograph.runtime.files import readable


def clean_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", readable(name)).split())


def name_key(name: str) -> str:
    """Equal for `Car horn` and `car_horn`."""
    return unicodedata.normalize("NFKC", clean_name(name.replace("_", " "))).casefold()


class Spellings(dict[str, str]):
    """Gives every spelling of a name the first one seen."""

    def usual(self, name: str) -> str:
        return self.setdefault(name_key(name), clean_name(name))

"""Python names for things that a recipe names as it likes."""

import keyword
import re
import unicodedata

# What a run module uses itself, and the single letters that read as digits.
_RESERVED = {"run", "stop", "outcome", "accept", "plan", "contract", "require_format", "run_module", "float", *"ilo"}
_LONGEST = 40


class Identifiers:
    """Hands out lower-case names. Each is unique in upper case too, and so serves a function and its constant."""

    def __init__(self) -> None:
        self._taken = {*_RESERVED, *keyword.kwlist}
        self._count: dict[str, int] = {}

    def take(self, text: str, suffix: str = "") -> str:
        # The frozen Unicode tables give the same letters under every Python.
        plain = unicodedata.ucd_3_2_0.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
        words = "_".join(re.findall("[a-z0-9]+", plain))[:_LONGEST].rstrip("_")
        name = base = (words if words[:1].isalpha() else f"node_{words}".rstrip("_")) + suffix
        while name in self._taken:
            self._count[base] = self._count.get(base, 1) + 1
            name = f"{base}_{self._count[base]}"
        self._taken.add(name)
        return name

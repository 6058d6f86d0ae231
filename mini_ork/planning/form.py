"""What a recipe expects of its plan, beyond the schema."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

KEYS = ("objective", "steps", "files", "risks", "checks")
_NAMED = re.compile(r"""["'`]([\w-]+)(?:\[\])?["'`]|\b(\w+):|\b([a-z0-9]+_\w+)""")


class Form(NamedTuple):
    asked: frozenset[str] = frozenset()  # Keys that the recipe names, which no repair may touch.
    lists: tuple[str, ...] = ()  # Partition keys whose list only the plan can hold.

    def is_own(self, plan: Any) -> bool:
        """Whether the plan is in a form of the recipe's, to which the schema does not apply."""
        if not isinstance(plan, dict):
            return any(has_list(plan, key) for key in self.lists)
        extra = {key: value for key, value in plan.items() if key not in KEYS}
        return bool(extra.keys() & self.asked) or any(has_list(extra, key) for key in self.lists)


def keys_named(prompt: str) -> frozenset[str]:
    """Words that it writes as keys: quoted, before a colon, or with an underscore."""
    return frozenset("".join(groups) for groups in _NAMED.findall(prompt))


def has_list(document: Any, key: str) -> bool:
    return next(lists_in(document, key), None) is not None


def lists_in(document: Any, key: str) -> Iterator[list[Any]]:
    """Nearest the top first: a list under the key, or a list of objects that each hold it."""
    level = [document]
    while level:
        objects = [each for each in level if isinstance(each, dict)]
        yield from (each[key] for each in objects if isinstance(each.get(key), list))
        lists = (each for each in level if isinstance(each, list) and each)
        yield from (each for each in lists if all(isinstance(item, dict) and key in item for item in each))
        level = [value for each in objects for value in each.values()]

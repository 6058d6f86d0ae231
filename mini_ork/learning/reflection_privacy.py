"""Keep keys and `system_only` outputs out of what a run teaches. Text is cleaned before it is shortened."""

import re
from collections.abc import Callable, Iterable

from mini_ork.workflow.plan import Step

WITHHELD = "[withheld: it may quote a system_only output]"
_WORD = re.compile(r"[\w-]+")
SHORTEST_WORD = 4


class Censor:
    def __init__(self, strike_keys: Callable[[str], str], hidden: Iterable[str], public: str) -> None:
        """`hidden` holds the system_only outputs. Their words that `public` lacks may not be repeated."""
        self._strike_keys = strike_keys
        texts = list(hidden)
        self._any_hidden = bool(texts)
        words = {word for text in texts for word in _WORD.findall(text.casefold())}
        words -= set(_WORD.findall(public.casefold()))
        self._words = {word for word in words if len(word) >= SHORTEST_WORD or not word.isalpha()}

    def clean(self, text: str) -> str:
        text = self._strike_keys(text)
        return _WORD.sub(self._unless_hidden, text) if self._words else text

    def findings(self, step: Step | None, detail: str) -> str:
        """A script can read a hidden file and print it in any form, and a child run can have hidden files."""
        node = step.node if step else None
        by_script = step is not None and not (node and node.judges)
        withheld = (self._any_hidden and by_script) or (node and node.type == "subgraph")
        return WITHHELD if withheld else self.clean(detail)

    def _unless_hidden(self, word: re.Match[str]) -> str:
        return "[withheld]" if self._words & {(found := word[0].casefold()), found.lstrip("-")} else word[0]

"""A behavioural check: the probes that it needs, and what their answers show. No I/O."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from jsonpointer import JsonPointerException, resolve_pointer, set_pointer

from mini_ork.config.schema import users_validator
from mini_ork.verify.behavioral_guest import Probe, Seen
from mini_ork.verify.equivalence import equivalent
from mini_ork.workflow.outcome import Result
from mini_ork.workflow.plan import EMPTY

REPEAT, SUBSET = "idempotent_repeat", "filtered_subset_of_unfiltered"
Shuffle = Callable[[list[Any]], list[Any]]
# Between them, these two move every item, and the middle one of three.
_SHUFFLES: tuple[Shuffle, ...] = (lambda items: items[::-1], lambda items: items[1:] + items[:1])


class Objection(NamedTuple):
    result: Result
    why: str


class Check(NamedTuple):
    name: str
    probe: Probe
    status: Sequence[int] = ()
    body: Any = None
    schema: Any = None
    pointer: str = ""
    equivalence: str = "exact"
    rules: Mapping[str, Any] = EMPTY
    relations: Sequence[str] = ()
    reorder: str = ""
    filter: Any = None

    @classmethod
    def read(cls, written: Mapping[str, Any]) -> Check:
        probe = Probe(written.get("command", ""), written.get("args", ()), body=written.get("stdin"))
        request = {key: value for key, value in written.get("request", {}).items() if key in Probe._fields}
        probe = probe._replace(**request, seconds=written.get("timeout_seconds", probe.seconds))
        check = cls(probe=probe, **{key: value for key, value in written.items() if key in cls._fields})
        return check if isinstance(check.status, Sequence) else check._replace(status=[written["status"]])

    def probes(self) -> list[tuple[str, Probe]]:
        """The one that was written, then each relation's, with the relation's name."""
        return [("", self.probe), *((name, probe) for name in self.relations for probe in self._varied(name))]

    def _varied(self, relation: str) -> list[Probe]:
        probe = self.probe
        if relation == REPEAT:
            return [probe, probe]
        if relation == SUBSET and probe.command:
            return [probe._replace(args=[*probe.args, *self.filter])]
        if relation == SUBSET:
            return [probe._replace(query={**probe.query, **self.filter})]
        orders = {json.dumps(each): each for each in (probe, *map(self._reordered, _SHUFFLES))}
        return list(orders.values())[1:]

    def _reordered(self, shuffle: Shuffle) -> Probe:
        probe = self.probe
        if self.reorder:
            items = resolve_pointer(probe.body, self.reorder)
            return probe._replace(body=set_pointer(probe.body, self.reorder, shuffle(items), inplace=False))
        if isinstance(probe.body, str):
            lines = probe.body.removesuffix("\n").split("\n")
            return probe._replace(body="\n".join(shuffle(lines)) + "\n" * probe.body.endswith("\n"))
        return probe._replace(body=_shuffled(probe.body, shuffle), query=_shuffled(probe.query, shuffle))

    def accepts(self, status: int) -> bool:
        return status in (self.status or ([0] if self.probe.command else range(200, 300)))

    def objections(self, answers: Sequence[Seen]) -> Iterator[Objection]:
        """`answers` are those of `probes`, in order."""
        labelled = [(relation, seen) for (relation, _), seen in zip(self.probes(), answers, strict=True)]
        if unusable := [(relation, why) for relation, seen in labelled if (why := self._unusable(seen))]:
            yield Objection(Result.FAIL, ": ".join(filter(None, unusable[0])))
            return
        yield from (Objection(Result.FAIL, why) for why in self._unexpected(answers[0]))
        for relation in self.relations:
            others = [self._value(seen) for label, seen in labelled if label == relation]
            if found := (self._subset if relation == SUBSET else self._unchanged)(self._value(answers[0]), others):
                yield found._replace(why=f"{relation}: {found.why}")

    def _unusable(self, seen: Seen) -> str | None:
        if not self.accepts(seen.status):
            wanted = " or ".join(map(str, self.status)) or ("0" if self.probe.command else "2xx")
            return f"the status is {seen.status}, not {wanted}\n{seen.text}\n{seen.stderr}".strip()
        try:
            self._value(seen)
        except (JsonPointerException, TypeError):
            return f"the body has nothing at {self.pointer}: {seen.text}"
        return None

    def _value(self, seen: Seen) -> Any:
        value = _parsed(seen.text)
        if self.pointer and isinstance(value, str):  # The library would index into the text.
            raise JsonPointerException
        return resolve_pointer(value, self.pointer)

    def _unexpected(self, seen: Seen) -> Iterator[str]:
        value = self._value(seen)
        as_text = isinstance(self.body, str) and not self.pointer and not isinstance(value, str)
        if self.body is not None and not self._same(seen.text if as_text else value, self.body):
            yield f"the body is {_shown(value)}, not {_shown(self.body)} ({self.equivalence})"
        if self.schema is not None and (error := next(users_validator(self.schema).iter_errors(value), None)):
            yield f"the body breaks its schema at /{'/'.join(map(str, error.instance_path))}: {error.message}"

    def _same(self, observed: Any, expected: Any) -> bool:
        """On copies, since a recipe's operator may change what it is given."""
        return equivalent(deepcopy(observed), deepcopy(expected), self.equivalence, self.rules)

    def _unchanged(self, first: Any, others: list[Any]) -> Objection | None:
        if not others:
            return Objection(Result.VACUOUS, "the input has no list of two different items to reorder")
        for other in others:
            if not self._same(other, first):
                return Objection(Result.FAIL, f"the answer changed from {_shown(first)} to {_shown(other)}")
        return Objection(Result.VACUOUS, "the answer is empty") if first in ("", [], {}, None) else None

    def _subset(self, first: Any, others: list[Any]) -> Objection | None:
        whole, part = (_items(each, lines=bool(self.probe.command and not self.pointer)) for each in (first, *others))
        if whole is None:
            return Objection(Result.VACUOUS, "the answer is no list; set pointer to the list inside it")
        if part is None:
            return Objection(Result.FAIL, f"the filtered answer is no list: {_shown(others[0])}")
        left = deque(sorted(whole, key=_shown))
        for item in sorted(part, key=_shown):
            if not self._take(item, left):
                return Objection(Result.FAIL, f"the filter added {_shown(item)}")
        if part and left:
            return None
        return Objection(Result.VACUOUS, "the filter left nothing out" if part else "the filtered answer is empty")

    def _take(self, item: Any, left: deque[Any]) -> bool:
        """Each search goes on from the last match, so lists in the same order cost one pass."""
        for _ in range(len(left)):
            if self._same(item, candidate := left.popleft()):
                return True
            left.append(candidate)
        return False


def _shuffled(value: Any, shuffle: Shuffle) -> Any:
    if isinstance(value, Mapping):
        return {key: _shuffled(each, shuffle) for key, each in value.items()}
    return shuffle(value) if isinstance(value, list) else value


def _items(value: Any, *, lines: bool) -> list[Any] | None:
    if isinstance(value, list):
        return value
    return (value if isinstance(value, str) else _shown(value)).splitlines() if lines else None


def _parsed(text: str) -> Any:
    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not JSON")

    try:
        return json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        return text


def _shown(value: Any) -> str:
    return json.dumps(value, sort_keys=True)

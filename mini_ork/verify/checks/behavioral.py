"""`kind: behavioral`: checks on what a service or a command answers.

The sandbox only observes. The engine compares, so that a recipe's own equivalence operators work.
"""

from __future__ import annotations

import json
import re
import socket
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from jsonpointer import JsonPointerException, resolve_pointer, set_pointer

from mini_ork.config.schema import users_validator
from mini_ork.errors import MiniOrkError
from mini_ork.secrets.redaction import REDACTED, SHORTEST_SECRET, spellings
from mini_ork.verify.checks.behavioral_guest import Observation, Probe, Trouble
from mini_ork.verify.diagnosis import SandboxedCommand, add_setting
from mini_ork.verify.environment import project_environment
from mini_ork.verify.equivalence import equivalent
from mini_ork.verify.report import Report, clip, combine, redacted
from mini_ork.workflow.outcome import Result
from mini_ork.workflow.plan import EMPTY

REPEAT, SUBSET = "idempotent_repeat", "filtered_subset_of_unfiltered"
Shuffle = Callable[[list[Any]], list[Any]]
# Between them, these two move every item, and the middle one of three.
_SHUFFLES: tuple[Shuffle, ...] = (lambda items: items[::-1], lambda items: items[1:] + items[:1])
BaseCheckout = Callable[[], AbstractContextManager[Path]]
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_CREDENTIAL = re.compile(r"(?i)auth|cookie|key|token|secret|password")
_PYTHON = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
_GATEWAY = (502, 503, 504)
_REACH = "Is it running? The sandbox needs its port under `sandbox: {ports: [...]}`, or `network: true`."


class Objection(NamedTuple):
    result: Result
    why: str


class BehavioralCheck(NamedTuple):
    """One check of a contract: the probes that it needs, and what their answers show. No I/O."""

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
    def read(cls, written: Mapping[str, Any]) -> BehavioralCheck:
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
            ending = "\n" if probe.body.endswith("\n") else ""
            return probe._replace(body="\n".join(shuffle(lines)) + ending)
        return probe._replace(body=_shuffled(probe.body, shuffle), query=_shuffled(probe.query, shuffle))

    def accepts(self, status: int) -> bool:
        return status in (self.status or ([0] if self.probe.command else range(200, 300)))

    def objections(self, answers: Sequence[Observation]) -> Iterator[Objection]:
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

    def _unusable(self, seen: Observation) -> str | None:
        if not self.accepts(seen.status):
            wanted = " or ".join(map(str, self.status)) or ("0" if self.probe.command else "2xx")
            return f"the status is {seen.status}, not {wanted}\n{seen.text}\n{seen.stderr}".strip()
        try:
            self._value(seen)
        except (JsonPointerException, TypeError):
            return f"the body has nothing at {self.pointer}: {seen.text}"
        return None

    def _value(self, seen: Observation) -> Any:
        value = _parsed(seen.text)
        if self.pointer and isinstance(value, str):  # The library would index into the text.
            raise JsonPointerException
        return resolve_pointer(value, self.pointer)

    def _unexpected(self, seen: Observation) -> Iterator[str]:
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


class Observed(NamedTuple):
    seen: list[Observation]
    log: str


class BehavioralRun:
    """One run of the checks. `sandboxed` starts the observer, and `base` makes a checkout without the patch."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        sandboxed: SandboxedCommand,
        base: BaseCheckout | None,
        clean: Callable[[str], str],
    ) -> None:
        self.service: Mapping[str, Any] = settings.get("service", {})
        self.checks = [BehavioralCheck.read(each) for each in settings["checks"]]
        self.probes = [(check, *labelled) for check in self.checks for labelled in check.probes()]
        self.sandboxed, self.base, self._clean = sandboxed, base, clean
        self.observed = Observed([], "")

    def report(self) -> Report:
        try:
            self.observed = self._observe(self.sandboxed.command.cwd)
            report = combine(list(self._objections()) or [Report(Result.PASS, "")])
        except MiniOrkError as error:
            report = Report(Result.UNVERIFIED, f"{error.message}\nFix: {error.fix}")
        if report.verdict is Result.PASS:
            return report
        log = f"\n\nThe service printed:\n{self.observed.log}" if self.observed.log else ""
        return report._replace(detail=clip(self.redact(report.detail + log)))

    def exchanges(self) -> list[dict[str, Any]]:
        """Headers appear as they were written, so a variable's name stands for its value."""
        return [
            {
                "check": check.name,
                "relation": relation,
                "sent": self._as_evidence(probe),
                "got": self._as_evidence(seen),
            }
            for (check, relation, probe), seen in zip(self.probes, self.observed.seen, strict=False)
        ]

    def redact(self, text: str) -> str:
        for form in sorted({form for secret in self._secrets() for form in spellings(secret)}, key=len, reverse=True):
            text = text.replace(form, REDACTED)
        return self._clean(text)

    def _as_evidence(self, record: Probe | Observation) -> dict[str, Any]:
        return {
            key: redacted(value, self.redact) for key, value in record._asdict().items() if value not in ("", (), {})
        }

    def _secrets(self) -> list[str]:
        env = self.sandboxed.command.env
        headers = [header for check in self.checks for header in check.probe.headers.items()]
        named = [env.get(name, "") for _, value in headers for name in _VARIABLE.findall(value)]
        passed = [value for name, value in env.items() if _CREDENTIAL.search(name)]
        written = [v.rpartition(" ")[2] for name, v in headers if _CREDENTIAL.search(name) and not _VARIABLE.search(v)]
        return [secret for secret in (*named, *passed, *written) if len(secret) >= SHORTEST_SECRET]

    def _observe(self, checkout: Path, count: int | None = None) -> Observed:
        probes = [self._filled(probe) for *_, probe in self.probes[:count]]
        job = {"service": dict(self.service), "probes": probes}
        env = project_environment(self.sandboxed.command.env, checkout, ".", [self.sandboxed.repo]) | _PYTHON
        command = self.sandboxed.command._replace(cwd=checkout, env=env, stdin=json.dumps(job))
        if checkout != self.sandboxed.command.cwd:
            command = command._replace(writable=(checkout,))
        if "start" in self.service:
            port = _free_port()
            command = command._replace(env={**command.env, "PORT": str(port)}, listens=(port,))
        finished = self.sandboxed.launch(command)
        if finished.timed_out:
            raise MiniOrkError(f"It timed out after {finished.seconds:.0f} s.", "raise timeout_seconds")
        if finished.code:
            raise MiniOrkError(f"The observer exited {finished.code}.\n{finished.stderr}", "resume the run")
        try:
            data = json.loads(finished.stdout)
        except ValueError:
            raise MiniOrkError("The answers come to more than 8 MiB.", "share the checks among verifiers") from None
        return Observed([Observation(*each) for each in data["seen"]], data["log"])

    def _filled(self, probe: Probe) -> Probe:
        def value_of(found: re.Match[str]) -> str:
            if found[1] not in self.sandboxed.command.env:
                raise MiniOrkError(f"A header needs {found[0]}, which is not set.", add_setting(f"env: [{found[1]}]"))
            return self.sandboxed.command.env[found[1]]

        return probe._replace(headers={name: _VARIABLE.sub(value_of, text) for name, text in probe.headers.items()})

    def _objections(self) -> Iterator[Report]:
        seen = iter(self.observed.seen)
        for check in self.checks:
            answers = list(islice(seen, len(check.probes())))
            if stop := self._unanswered(check, answers):
                yield stop._replace(detail=f"{check.name}: {stop.detail}")
                return
            yield from (Report(result, f"{check.name}: {why}") for result, why in check.objections(answers))

    def _unanswered(self, check: BehavioralCheck, answers: Sequence[Observation]) -> Report | None:
        last, reached = answers[-1], "url" in self.service
        why = f"{last.text}.\n{last.stderr}".strip()
        if reached and any(each.status in _GATEWAY and not check.accepts(each.status) for each in answers):
            return Report(Result.UNVERIFIED, "a gateway says that the service is unavailable.")
        if not last.trouble:
            return None
        if last.trouble == Trouble.BEYOND:
            return Report(Result.UNVERIFIED, why)
        if reached:
            return Report(Result.UNVERIFIED, f"{why}\n{_REACH}")
        if last.trouble == Trouble.DROPPED:
            return Report(Result.FAIL, why)
        if self._base_answers():
            return Report(Result.FAIL, f"{why}\nWithout the patch it answers.")
        return Report(Result.UNVERIFIED, f"{why}\nNothing shows that the patch is the cause.")

    def _base_answers(self) -> bool:
        if self.base is None:
            return False
        with self.base() as checkout:
            return not self._observe(checkout, len(self.observed.seen)).seen[-1].trouble


def _free_port() -> int:
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        return int(spare.getsockname()[1])

"""Follow an agent CLI while it works: its tool calls, its session, and what each of its requests used and cost."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.dispatch.lanes import with_listed_price
from mini_ork.dispatch.providers import (
    DispatchRequest,
    DispatchResult,
    Failure,
    Price,
    ProviderSpec,
    Report,
    ToolEnded,
    ToolStarted,
    Usage,
    UsageSoFar,
)

Event = dict[str, Any]
_SAVE_SECONDS = 0.4  # A CLI writes a turn to its session shortly after it happens.
_SAMPLE_TOKENS = 1000  # A request too short for any long-context price.


class Spent(NamedTuple):
    """What one request to the model used."""

    usage: Usage
    model: str = ""
    cost_usd: float = 0.0  # As the CLI gives it.
    is_total: bool = False  # Of several requests, whose sizes are not known.


class Stream(ABC):
    """Reads the events of one call, which starts the CLI again for each steering note."""

    def __init__(self, request: DispatchRequest, spec: ProviderSpec, folder: Path) -> None:
        self.folder = folder
        self.session = ""
        self.ending = DispatchResult(failure=Failure.CUT_OFF)
        self.resumed = False
        self.has_worked = False  # The model has answered since the CLI was last started.
        self._request = request
        self._spec = spec
        self._spent: dict[str, Spent] = {}
        self._costs: dict[str, float] = {}
        self._starts = 0
        self._running: set[str] = set()
        self._changed_at = time.monotonic()
        self._line = bytearray()

    @abstractmethod
    def read(self, event: Event) -> None:
        """Take in one event. The last ones set `ending`."""

    def start(self, session: str) -> None:
        """The CLI is about to start, in that session or a new one."""
        self.resumed, self.session, self.has_worked = bool(session), "", False
        self.ending = DispatchResult(failure=Failure.CUT_OFF)
        self._starts += 1
        self._running.clear()
        self._line.clear()

    def poll(self) -> None:  # noqa: B027
        """Read what the CLI writes to files and not to its output."""

    def feed(self, output: bytes) -> None:
        *ends, rest = output.split(b"\n")
        for end in ends:
            event = parse_event(self._line + end)
            self._line.clear()
            if event:
                self.read(event)
        self._line += rest

    def opened(self, session: str) -> None:
        if not self.session:
            self.session, self._changed_at = session, time.monotonic()

    @property
    def can_stop(self) -> bool:
        """Whether it waits for the model, with no tool in mid-call and all that came before saved in its session.

        Never before the model's first answer: it may be refreshing its login, and the old token works only once.
        """
        settled = time.monotonic() - self._changed_at > _SAVE_SECONDS and not self._running
        return bool(self.session) and self.has_worked and settled and self.ending.failure is Failure.CUT_OFF

    def report(self, report: Report) -> None:
        if isinstance(report, ToolStarted):
            self._running.add(report.id)
        elif isinstance(report, ToolEnded):
            if report.id not in self._running:
                return
            self._changed_at = time.monotonic()
            self._running.discard(report.id)
        self.has_worked = True
        self._request.report(report)

    def spend(self, name: str, spent: Spent) -> None:
        """Count a request. A second count under the same name replaces the first."""
        if any(spent.usage):
            key = f"{self._starts} {name}"
            self._spent[key], self._costs[key] = spent, _cost(self._spec, spent)
            self.report(UsageSoFar(self.usage, self.cost_usd, self.model))

    def spend_rest(self, totals: Mapping[str, Usage]) -> None:
        """Count what no request accounts for, of the CLI's own totals by model since it was last started."""
        seen = [each for key, each in self._spent.items() if key.startswith(f"{self._starts} ")]
        largest = max(totals, key=lambda model: sum(totals[model]), default="")
        for model, total in totals.items():
            # A server may answer under another name than the one that the CLI asked for and counts by.
            counted = _sum(each.usage for each in seen if (each.model if each.model in totals else largest) == model)
            rest = Usage(*(max(0, whole - part) for whole, part in zip(total, counted, strict=True)))
            self.spend(f"rest of {model}", Spent(rest, model, is_total=True))

    @property
    def usage(self) -> Usage:
        return _sum(each.usage for each in self._spent.values())

    @property
    def model(self) -> str:
        return next((each.model for each in self._spent.values()), "")

    @property
    def cost_usd(self) -> float | None:
        """None where no cost is known, or the lane's flat price gives it. A CLI gives 0 for a model it cannot price."""
        return sum(self._costs.values()) or None


def parse_event(line: bytes | bytearray) -> Event:
    """Empty for a line that is no event, such as a warning."""
    try:
        event = json.loads(line.decode(errors="replace"))
    except ValueError:
        return {}
    return event if isinstance(event, dict) else {}


def _sum(usages: Iterable[Usage]) -> Usage:
    return Usage(*map(sum, zip(*usages, strict=True)))


def _cost(spec: ProviderSpec, spent: Spent) -> float:
    """A listed price rises for a long request, so each request is priced alone, and a total at the short rates."""
    if spec.reports_cost and spent.cost_usd:
        return spent.cost_usd
    if spec.price is None or isinstance(spec.price, Price):
        return 0.0
    price = with_listed_price(spec._replace(model=spent.model, price=None)).price or spec.price
    if not spent.is_total:
        return price.of(spent.usage) or 0.0
    rates = (price.of(Usage(**{count: _SAMPLE_TOKENS})) or 0.0 for count in Usage._fields)
    return sum(rate * tokens for rate, tokens in zip(rates, spent.usage, strict=True)) / _SAMPLE_TOKENS

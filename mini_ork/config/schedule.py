"""A cron expression in a time zone. A slot is an instant, in seconds since the epoch."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from mini_ork.errors import MiniOrkError
from mini_ork.registry import did_you_mean

_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_FORM = f'give minute, hour, day, month and weekday, as in "30 2 * * MON-FRI", or one of {", ".join(_SHORTHANDS)}'


class Schedule(NamedTuple):
    cron: str
    zone: str

    def after(self, moment: float) -> Iterator[float]:
        """The slots that are later than `moment`, in order and without end."""
        for slot in self._walk(datetime.fromtimestamp(moment, time_zone(self.zone))):
            if slot.timestamp() > moment:  # In a repeated hour, cronsim may name the first pass, which is over.
                moment = slot.timestamp()
                yield moment
        raise MiniOrkError(f'"{self.cron}" never comes', "choose a day that its month has")

    def back_from(self, end: float, start: float) -> Iterator[float]:
        """The slots in (start, end], the latest first. The work does not grow with the slots that are left unread."""
        span = 60.0
        while end > start:  # cronsim's own reverse walk misses slots around a change of the clocks.
            begin = max(start, end - span)
            yield from reversed(list(takewhile(float(end).__ge__, self.after(begin))))
            end, span = begin, span * 2

    def local(self, slot: float) -> str:
        return datetime.fromtimestamp(slot, time_zone(self.zone)).strftime("%a %Y-%m-%d %H:%M %Z")

    def _walk(self, start: datetime) -> Iterator[datetime]:
        fields = _SHORTHANDS.get(self.cron, self.cron).split()
        if len(fields) != 5:
            raise MiniOrkError(f'the cron expression "{self.cron}" does not have five fields', _FORM)
        try:
            walk = CronSim(" ".join(fields), start)
        except (CronSimError, ValueError) as error:
            raise MiniOrkError(f'cannot use the cron expression "{self.cron}": {str(error).lower()}', _FORM) from None
        if not any(field.startswith("*") for field in fields[:2]):
            return walk
        # cronsim skips unwanted hours 60 minutes at a time, which overshoots where the clocks move by 30.
        hourly = CronSim(" ".join([fields[0], "*", *fields[2:]]), start)
        return (slot for slot in hourly if slot.astimezone(UTC).astimezone(start.tzinfo).hour in walk.hours)


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise _unknown(name) from None


def zone_name(given: str | None) -> str:
    """The IANA name that was given, else the machine's. A file such as `localtime` is no name: it may change."""
    name = _machine_zone() if given is None else given
    if name not in _names():
        raise _unknown(name)
    return name


def _machine_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        if name := get_localzone_name():
            return str(name)
    except (ZoneInfoNotFoundError, ValueError):
        pass
    raise MiniOrkError("this machine's time zone has no name", "give one, such as --zone Europe/Berlin")


def _names() -> set[str]:
    return available_timezones() - {"localtime"}


def _unknown(name: str) -> MiniOrkError:
    close = [each for each in sorted(_names()) if name.lower() in (each.lower(), each.lower().rpartition("/")[2])]
    fix = f'did you mean "{close[0]}"?' if close else did_you_mean(name, _names())
    return MiniOrkError(f'no IANA time zone is named "{name}"', fix)

"""What one check found."""

from enum import StrEnum
from typing import NamedTuple

from mini_ork.config.finding_formats import display_path
from mini_ork.config.findings import FindingsError
from mini_ork.errors import MiniOrkError


class Status(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAILED = "failed"


class Diagnosis(NamedTuple):
    name: str
    status: Status
    detail: str
    fix: str = ""


def failure(name: str, error: MiniOrkError) -> Diagnosis:
    span = error.findings[0].span if isinstance(error, FindingsError) else None
    place = f"{display_path(span.file)}:{span.line}: " if span else ""
    return Diagnosis(name, Status.FAILED, place + error.message, error.fix or "mend that, and run doctor again")

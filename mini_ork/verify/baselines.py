"""What each suite gives on the base, taken before any of the patch's code runs. This is the verifier's half."""

import base64
import hashlib
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from mini_ork.verify.cases import Case, Colour
from mini_ork.verify.comparison import is_red
from mini_ork.verify.job import Job
from mini_ork.verify.selection import files_of
from mini_ork.verify.suite import Side, Suite
from mini_ork.verify.toolchain import Ran, Toolchain

MARK = "baselines "  # Opens the line that carries them back to the engine.
_KEPT = 50
_BESIDE_A_BIN = ("lib*/python*/*-packages", "local/lib/python*/*-packages", "lib/python*/*-packages/*.pth")


def take(job: Job, suite: Suite, known: dict[str, Side]) -> Side:
    """From `known` if that still holds; else it is run, and added."""
    key = _key(job, suite)
    if (side := known.pop(key, None)) is None or not _still_holds(job, suite, side):
        side = suite.run(job.base, limit=job.base_limit)
    if not side.ran.timed_out:
        known[key] = side
    return side


def _still_holds(job: Job, suite: Suite, side: Side) -> bool:
    """A stale red would excuse a regression, so the red tests are run again. A stale green excuses nothing."""
    if not (red := side.coloured(Colour.RED)):
        return True
    if not (only := files_of(job.base, red) if side.selects else []):
        return False
    again = suite.run(job.base, only, job.base_limit)
    return all(is_red(again, case) for case in red)


def _key(job: Job, suite: Suite) -> str:
    tools = Toolchain(job.base, job.repo, suite.task.path)
    stamps = sorted({(str(path), path.stat().st_ctime_ns) for path in _installed(tools)})
    return hashlib.sha256(json.dumps([suite.task, os.environ.get("MINI_ORK_SANDBOX"), stamps]).encode()).hexdigest()


def _installed(tools: Toolchain) -> Iterator[Path]:
    """The folders that change when a tool or a package is installed. A checkout's own are made anew, as links."""
    for folder in map(Path, tools.environment()["PATH"].split(os.pathsep)):
        beside = ["*", "@*/*"] if folder.name == ".bin" else _BESIDE_A_BIN
        places = [folder, *(path for pattern in beside for path in folder.parent.glob(pattern))]
        real = (Path(os.path.realpath(place)) for place in places)
        yield from (path for path in real if os.access(path, os.F_OK) and not _is_private(path, tools))


def _is_private(path: Path, tools: Toolchain) -> bool:
    """The checkout, a tool's cache, or the sandbox's own folder."""
    return path.is_relative_to(tools.checkout) or path.name.startswith(".") or "/mo-" in str(path)


def pack(known: Mapping[str, Side]) -> str:
    plain = {key: [list(side.cases.values()), side.ran, side.selects] for key, side in list(known.items())[-_KEPT:]}
    return base64.b64encode(zlib.compress(json.dumps(plain).encode())).decode()


def readable(packed: str) -> str:
    """As JSON. A damaged cache is an empty one."""
    try:
        return zlib.decompress(base64.b64decode(packed)).decode()
    except (ValueError, zlib.error):
        return "{}"


def unpack(packed: str) -> dict[str, Side]:
    return {
        key: Side({name: Case(name, Colour(colour), *rest) for name, colour, *rest in cases}, Ran(*ran), selects)
        for key, (cases, ran, selects) in json.loads(readable(packed)).items()
    }


def send(packed: str) -> None:
    """The first line of stdout, written before the patch's code can write anything."""
    print(MARK + packed, flush=True)

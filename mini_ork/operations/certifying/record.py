"""The certificate: a verdict, with all that is needed to reach it again."""

from __future__ import annotations

import json
import os
import shlex
import time
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork import __version__
from mini_ork.certify.lab import GUEST
from mini_ork.certify.reproduction import Reproduction
from mini_ork.config.text import read_text
from mini_ork.dispatch.vault import Redactor
from mini_ork.errors import MiniOrkError
from mini_ork.state.folder import Folder
from mini_ork.state.home import private_folder
from mini_ork.verify import levels
from mini_ork.verify.levels import LEVELS, Level, Status

STAGES = ("reproduction", "delta", "relations", "differential")
FILE = "certificate.json"
Certificate = dict[str, Any]
_NOT_RUN = {"status": Status.UNVERIFIED.value, "detail": "Not run.", "skipped": True}


class Revisions(NamedTuple):
    base: str
    head: str


def issue_certificate(
    home: Path, revisions: Revisions, test: Reproduction, answer: dict[str, Any], written: dict[str, Any]
) -> Certificate:
    name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"
    (folder := private_folder(home, "certificates").resolve() / name).mkdir(mode=0o700)
    stages = {name: answer["stages"].get(name, _NOT_RUN) for name in STAGES}
    verdict = _worst(stages, STAGES).status
    certificate = {
        "verdict": verdict.value,
        **revisions._asdict(),
        "stages": stages,
        "levels": levels.to_json(_levels(answer, stages, str(folder / FILE))),
        "certificate": str(folder / FILE),
        "check": f"mini-ork certify --check {shlex.quote(str(folder / FILE))}",
        "test": test._asdict(),
        "runs": [],
        "cost_usd": 0.0,
        **written,
        "version": __version__,
    }
    files = {
        "reproduction.py": test.source,
        "inputs.txt": "\n\n".join(answer.get("inputs", ())),
        "helpers.py": (GUEST / "mini_ork_helpers.py").read_text(encoding="utf-8"),
        "log.txt": answer.get("log", ""),
        FILE: json.dumps(certificate, indent=2),
    }
    clean = Redactor(home).clean
    for file, text in files.items():
        Folder(folder).write(file, clean(text).encode(errors="replace"))
    return dict(json.loads(clean(files[FILE])))


def _worst(stages: dict[str, Any], names: tuple[str, ...]) -> Level:
    found = [Level(Status(stages[name]["status"]), stages[name]["detail"]) for name in names]
    return levels.merged({"contract": each} for each in found)["contract"]


def _levels(answer: dict[str, Any], stages: dict[str, Any], evidence: str) -> dict[str, Level]:
    found = {
        **dict.fromkeys(LEVELS, Level(Status.UNVERIFIED, "Not measured.")),
        **levels.from_json(answer.get("levels")),
        "applies": Level(Status.PROVEN, "Both revisions were checked out."),
        "contract": _worst(stages, STAGES[2:]),
    }
    return {name: level._replace(evidence=evidence) for name, level in found.items()}


def read_certificate(file: Path) -> tuple[Revisions, Reproduction, str]:
    try:
        data = json.loads(read_text(file / FILE if file.is_dir() else file))
        found = Revisions(data["base"], data["head"]), Reproduction(**data["test"]), data["verdict"]
        path = Path(found[1].path)
        if (
            not all(isinstance(each, str) for each in (*found[0], *found[1]))
            or path.is_absolute()
            or ".." in path.parts
        ):
            raise ValueError
    except (ValueError, LookupError, TypeError):
        raise MiniOrkError(f"{file} is not a certificate", f"give a {FILE} that certify wrote") from None
    return found

"""The relations that the project and the kickoff declare."""

import json
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mini_ork.verify.job import Job
from mini_ork.verify.report import CANNOT_START, Report, clip, combine
from mini_ork.verify.toolchain import GUEST, Toolchain
from mini_ork.workflow.outcome import Result

Relation = Mapping[str, Any]


def check_declared(job: Job) -> Report:
    if not job.relations:
        return Report(Result.VACUOUS, "Neither project.yaml nor the kickoff declares any `relations`.")
    return combine([_check(job, relation) for relation in job.relations])


def _check(job: Job, relation: Relation) -> Report:
    evaluate = _command if "command" in relation else _function
    result, detail = evaluate(Toolchain(job.head, job.repo), relation)
    if result is Result.UNVERIFIED and evaluate(Toolchain(job.base, job.repo), relation)[0] is not Result.UNVERIFIED:
        result = Result.FAIL  # It could be evaluated until the patch.
    words = {Result.PASS: "holds", Result.FAIL: "does not hold"}.get(result, "could not be evaluated")
    return Report(result, f'The relation "{relation["name"]}" {words}.\n{clip(detail, 2000)}'.strip())


def _command(tools: Toolchain, relation: Relation) -> tuple[Result, str]:
    ran = tools.run(relation["command"])
    if ran.code == 0:
        return Result.PASS, ""
    return Result.UNVERIFIED if ran.code in CANNOT_START else Result.FAIL, ran.output


def _function(tools: Toolchain, relation: Relation) -> tuple[Result, str]:
    with tempfile.TemporaryDirectory(prefix="mini-ork-relation-") as folder:
        answer = Path(folder, "answer.json")
        ran = tools.run(shlex.join(["python3", str(GUEST / "mini_ork_relation.py"), json.dumps(relation), str(answer)]))
        if not answer.exists():
            return Result.UNVERIFIED, ran.output or "The process ended before it answered."
        result, detail = json.loads(answer.read_text(encoding="utf-8"))
    return Result(result), tools.plain(detail)

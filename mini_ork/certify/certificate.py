"""The certificate: four stages, read from a run's results, and every test that is needed to repeat them."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from mini_ork import __version__
from mini_ork.certify.claims import Reproduction, Request
from mini_ork.certify.trial import Claim, Finding, TestFile, TestResult
from mini_ork.config.text import read_text
from mini_ork.errors import MiniOrkError
from mini_ork.folders import Folder, private_folder
from mini_ork.state.checks import Check
from mini_ork.verify.levels import LevelStatus
from mini_ork.wording import counted
from mini_ork.workflow.outcome import Outcome, Result, Verdict

FILE = "certificate.json"
DELTA, DECLARED, REPRODUCTION, CHALLENGE = "test", "metamorphic", "reproduction", "challenge"  # The verifiers.
Stage = dict[str, Any]
_STATUS = {Result.PASS: LevelStatus.PROVEN, Result.FAIL: LevelStatus.REFUTED}
_KINDS = {
    Claim.BUG: (Finding.RELATION, "of other inputs went from red to green"),
    Claim.NEIGHBOUR: (Finding.DIFFERENTIAL, "of the changed code stayed green"),
}


def write_certificate(
    home: Path, request: Request, result: Mapping[str, Any], checks: Mapping[str, Check]
) -> dict[str, Any]:
    """Write the certificate of a run that has stopped. `checks` has the last result of each verifier."""
    folder = private_folder(home, "certificates").resolve() / result["run_id"]
    files, results = _handed_in(checks.get(CHALLENGE))
    test = request.test
    if written := _handed_in(checks.get(REPRODUCTION))[0]:
        issue = test.issue if test.source else request.task
        test = Reproduction(written[0].content, written[0].path, issue, test.name)
    declared = checks.get(DECLARED)
    if files:
        request = request._replace(doubt=checks[CHALLENGE].report["challenge"]["doubt"])
    stages = {
        "reproduction": _reproduction(checks.get(REPRODUCTION)),
        "delta": _delta(checks.get(DELTA), result),
        "relations": _challenged(checks.get(CHALLENGE), Claim.BUG),
        "differential": _challenged(checks.get(CHALLENGE), Claim.NEIGHBOUR),
    }
    if declared and declared.outcome.stops:
        stages["relations"] = _of(declared.outcome)
    certificate = {
        "verdict": result["verdict"] or Verdict.UNVERIFIED.value,
        "stages": stages,
        "levels": result["levels"],
        **request._replace(test=test, tests=tuple(files) or request.tests or ()).to_json(),
        "results": [each._asdict() for each in results],
        "certificate": str(folder / FILE),
        "check": f"mini-ork certify --check {shlex.quote(str(folder / FILE))}",
        "runs": [result["run_id"]],
        "cost_usd": result["cost_usd"],
        "version": __version__,
    }
    folder.mkdir(mode=0o700, exist_ok=True)
    Folder(folder).write(FILE, json.dumps(certificate, indent=2).encode())
    return certificate


def read_certificate(file: Path) -> tuple[Request, str]:
    """What to run again, and the verdict that it claims. Nothing else in it is believed."""
    try:
        data = json.loads(read_text(file / FILE if file.is_dir() else file))
        request = Request.from_json(data)
        tests = request.tests or ()
        texts = (
            *request[:3],
            *request.test,
            *(field for each in tests for field in each),
            data["verdict"],
            request.doubt,
        )
        path = PurePosixPath(request.test.path)
        if not all(isinstance(each, str) for each in texts) or path.is_absolute() or ".." in path.parts:
            raise ValueError
    except (ValueError, LookupError, TypeError):
        raise MiniOrkError(f"{file} is not a certificate", f"give a {FILE} that certify wrote") from None
    return request._replace(tests=tests), data["verdict"]


def _stage(status: LevelStatus, detail: str, **facts: Any) -> Stage:
    return {"status": status.value, "detail": detail, "counter_examples": [], **facts}


def _not_run() -> Stage:
    return _stage(LevelStatus.UNVERIFIED, "Not run.", skipped=True)


def _of(outcome: Outcome, **facts: Any) -> Stage:
    return _stage(_STATUS.get(outcome.result, LevelStatus.UNVERIFIED), outcome.detail or outcome.reason, **facts)


def _handed_in(check: Check | None) -> tuple[list[TestFile], list[TestResult]]:
    found = (check.report.get("challenge") if check else None) or {"files": [], "results": []}
    return list(map(TestFile.from_json, found["files"])), list(map(TestResult.from_json, found["results"]))


def _reproduction(check: Check | None) -> Stage:
    return _of(check.outcome, tests=check.report.get("turned_green", [])) if check else _not_run()


def _delta(check: Check | None, result: Mapping[str, Any]) -> Stage:
    if check:
        facts = {key: check.report.get(key, []) for key in ("already_failing", "notes")}
        passed = check.outcome.result is Result.PASS
        kept = check.report["levels"]["preserve"]["detail"] if passed else ""
        return _of(check.outcome._replace(detail=kept or check.outcome.detail), **facts)
    if cause := result["cause"]:  # What comes before the tests: the set-up, the gate or the type check.
        status = LevelStatus.REFUTED if result["verdict"] == Verdict.REFUTED else LevelStatus.UNVERIFIED
        return _stage(status, cause["detail"] or cause["reason"])
    return _not_run()


def _challenged(check: Check | None, kind: Claim) -> Stage:
    """The stage that the challenge's files of this kind decide."""
    if not check:
        return _not_run()
    files, results = _handed_in(check)
    paths = {file.path for file in files if file.kind is kind}
    own = [each for each in results if each.file in paths]
    if against := [each for each in own if each.is_counter_example]:
        examples = [each._asdict() for each in against]
        detail = "\n".join(["These fail on the head:", *(each.test for each in against)])
        return _of(check.outcome._replace(detail=detail), counter_examples=examples)
    wanted, words = _KINDS[kind]
    held = [each.test for each in own if each.finding is wanted]
    if held and not any(each.finding is Finding.UNGROUNDED for each in own):
        return _stage(LevelStatus.PROVEN, f"{counted(len(held), 'test')} {words}.", tests=held)
    refuted = check.outcome.result is Result.FAIL
    return _stage(LevelStatus.UNVERIFIED, "No test settled it." if refuted else check.outcome.detail)

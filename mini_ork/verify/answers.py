"""Reads a verifier's answer as an outcome, and concludes from the outcomes of all verifiers."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from mini_ork.json_text import json_objects
from mini_ork.process.command import Finished
from mini_ork.verify.report import CANNOT_START, clip
from mini_ork.workflow.outcome import Blame, Outcome, Result
from mini_ork.workflow.plan import Verifier

JsonObject = dict[str, Any]
_SEVERITY = (Result.PASS, Result.VACUOUS, Result.FAIL, Result.UNVERIFIED).index
_VERDICTS = {
    "pass": Result.PASS,
    "proven": Result.PASS,
    "vacuous": Result.VACUOUS,
    "fail": Result.FAIL,
    "refuted": Result.FAIL,
    "unverified": Result.UNVERIFIED,
}
_PASSES = {"true": Result.PASS, "null": Result.VACUOUS, "false": Result.FAIL}
_REASONS = {
    Result.PASS: "passed",
    Result.FAIL: "failed",
    Result.VACUOUS: "vacuous",
    Result.UNVERIFIED: "unverified",
    Result.BLOCKED: "changed_expectations",
}


def read_answer(finished: Finished, pass_codes: Collection[int]) -> tuple[Outcome, JsonObject]:
    """A script's result, and the JSON object that decided it (empty when the exit code did so alone).

    Objects on its stdout can worsen what its exit code says, and never improve it.
    """
    if finished.timed_out:
        return _trouble("timed_out", f"It timed out after {finished.seconds:.0f} s.", finished), {}
    if finished.code in CANNOT_START:
        return _trouble("cannot_start", f"It could not start (exit {finished.code}).", finished), {}
    claims = [(_claim(report), report) for report in json_objects(finished.stdout)]
    by_code = Result.PASS if finished.code in pass_codes else Result.FAIL
    result = max([by_code, *(claim for claim, _ in claims)], key=_SEVERITY)
    agreeing = [report for claim, report in claims if claim is result]
    report = max(agreeing, key=lambda report: "verdict" in report or "pass" in report, default={})
    return outcome_of(result, _detail(result, report, finished), report.get("revisable") is True), report


def outcome_of(result: Result, detail: str, revisable: bool) -> Outcome:
    blame = Blame.ENVIRONMENT if result is Result.UNVERIFIED else Blame.WORK
    return Outcome(result, _REASONS[result], detail, blame=blame, revisable=revisable and result is Result.VACUOUS)


def conclude(results: Sequence[tuple[Verifier, Outcome]]) -> Outcome:
    """The acceptance chain's outcome, from those of its verifiers.

    A pass needs one that no model gave, and `allow_vacuous` on every verifier that measured nothing.
    """
    if stop := next((outcome for _, outcome in results if outcome.stops), None):
        return stop
    vacuous = [(verifier, outcome) for verifier, outcome in results if outcome.result is Result.VACUOUS]
    if unexcused := [(verifier, outcome) for verifier, outcome in vacuous if not verifier.allow_vacuous]:
        return _vacuous(unexcused, "its contract does not set allow_vacuous")
    if any(outcome.result is Result.PASS and verifier.kind != "llm_judge" for verifier, outcome in results):
        return Outcome(Result.PASS, "accepted")
    if vacuous:
        return _vacuous(vacuous, "allow_vacuous holds only when another verifier, not a model, has passed")
    return Outcome(Result.VACUOUS, "vacuous", "success_verifiers names no verifier that executes a check.")


def _claim(report: JsonObject) -> Result:
    claims = [Result.PASS]
    if "pass" in report:
        claims.append(_PASSES.get(json.dumps(report["pass"]), Result.UNVERIFIED))
    if "verdict" in report:
        claims.append(_VERDICTS.get(str(report["verdict"]).lower(), Result.UNVERIFIED))
    if str(report.get("status")).lower() == "unverified" or report.get("failure_kind") == "toolchain":
        claims.append(Result.UNVERIFIED)
    return max(claims, key=_SEVERITY)


def _detail(result: Result, report: JsonObject, finished: Finished) -> str:
    if isinstance(detail := report.get("detail"), str) and detail:
        return clip(detail)
    if result is Result.PASS:
        return ""
    return _output(finished) or f"It exited {finished.code} and printed nothing."


def _output(finished: Finished) -> str:
    return clip(f"{finished.stdout.strip()}\n{finished.stderr.strip()}")


def _trouble(reason: str, what: str, finished: Finished) -> Outcome:
    return Outcome(Result.UNVERIFIED, reason, f"{what}\n{_output(finished)}".strip(), blame=Blame.ENVIRONMENT)


def _vacuous(results: Sequence[tuple[Verifier, Outcome]], why: str) -> Outcome:
    """Answers as the verifier that another round could satisfy, if there is one."""
    verifier, outcome = max(results, key=lambda result: result[1].revisable)
    lines = (f"{each.name} measured nothing, and {why}.\n{answer.detail}".strip() for each, answer in results)
    return outcome._replace(source=verifier.name, detail="\n\n".join(lines))

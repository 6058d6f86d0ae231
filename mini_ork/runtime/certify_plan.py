"""The run behind `mini-ork certify`: the checks of `verify`, declared relations, a reproduction and the challenge."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mini_ork.analysis.change import Change
from mini_ork.certify import brief, certificate
from mini_ork.certify.claims import Reproduction, Request, check_reproduction, not_reproduced, reproduced
from mini_ork.certify.trial import MOST_FILES, Finding, TestFile, refusal, try_tests
from mini_ork.dispatch.tools.relevance import rank
from mini_ork.dispatch.tools.repository_map import repository_map
from mini_ork.runtime import challenge, verify_plan
from mini_ork.runtime.llm.challenger import Attempt, ask_for_tests
from mini_ork.runtime.node_call import NodeCall
from mini_ork.runtime.preflight import CERTIFY, REPRODUCER
from mini_ork.runtime.recipe_snapshot import Contents
from mini_ork.verify.execution import CHECKS, FUNCTION
from mini_ork.verify.report import Report
from mini_ork.verify.subject import Subject
from mini_ork.workflow.outcome import Outcome, Result
from mini_ork.workflow.plan import MODULE, Plan, Role, Run, Step, Verifier

if TYPE_CHECKING:
    from mini_ork.runtime.result import RunResult
    from mini_ork.runtime.session import Session

_REQUEST = "request.json"
_NO_LANE = (
    "The change was not challenged: no lane can call tools. Add one with `mini-ork init`, or run `mini-ork verify`, "
    "which judges a change by its own tests, with no model."
)
_NO_LANE_ON_BASE = (
    "The change was not challenged: lanes are read from the base, where none can call tools. Merge your lanes first, "
    "or set MINI_ORK_HOME to a folder outside the repository that has a copy of your config folder."
)
_SUMMARY = "Shown: the bug was reproduced and is gone, no test broke, and the challenge found nothing."


def _verifier(name: str, check: str, allow_vacuous: bool = False) -> Verifier:
    return Verifier(name, kind=FUNCTION, allow_vacuous=allow_vacuous, settings={"check": check})


_DELTA = _verifier(certificate.DELTA, "mini_ork.certify.claims:check_delta")
_DECLARED = _verifier(certificate.DECLARED, CHECKS["metamorphic"], allow_vacuous=True)
_REPRODUCTION = _verifier(certificate.REPRODUCTION, f"{__name__}:reproduce")
_CHALLENGE = _verifier(certificate.CHALLENGE, f"{__name__}:challenge_fully")
_CONTRACT = verify_plan.PLAN.contract._replace(
    verifiers=(verify_plan.TYPECHECK, _DELTA, _DECLARED, _REPRODUCTION, _CHALLENGE)
)


def accept(run: Run) -> Outcome:
    if stop := verify_plan.screen(run, _CONTRACT):
        return stop
    results = []
    for verifier in _CONTRACT.verifiers:
        results.append(outcome := run.verify(verifier))
        may_still_refute = verifier is _REPRODUCTION and outcome.result is Result.UNVERIFIED
        if outcome.stops and not may_still_refute:
            return outcome
    return run.conclude(*results)


PLAN = verify_plan.PLAN._replace(
    module=__file__,
    task_class=CERTIFY,
    contract=_CONTRACT,
    steps=(Step(accept, gates=(verify_plan.GATE,), role=Role.ACCEPT),),
)
CHECK_PLAN = PLAN._replace(task_class="certificate")  # It is bound to no lane, and so needs no key.


def plan_for(request: Request) -> tuple[Plan, Contents]:
    """The plan, and the files that its run pins, so that a resume has the same request."""
    name, plan = ("PLAN", PLAN) if request.tests is None else ("CHECK_PLAN", CHECK_PLAN)
    module = f"from {__name__} import {name} as PLAN\n"
    return plan, {_REQUEST: (json.dumps(request.to_json()).encode(), 0), MODULE: (module.encode(), 0)}


def reproduce(call: NodeCall, subject: Subject) -> Report | Outcome:
    """The given test, else the change's own, else one that a model writes."""
    request = _request(call.recipe)
    test = request.test
    if not test.source:
        delta = [check for check in call.acceptance_checks() if check.verifier == _DELTA.name][-1]
        if turned := delta.report["turned_green"]:
            return reproduced(turned)
        if request.tests is not None:
            return not_reproduced("The change has no test that turns green, and the certificate holds none.")
        written = _write_reproduction(call, subject, request.task)
        if not isinstance(written, Reproduction):
            return written
        test = written
    report, file, results = check_reproduction(subject, test)
    return report._replace(challenge=Attempt((file,), tuple(results)).to_json())


def challenge_fully(call: NodeCall, subject: Subject) -> Report | Outcome:
    """The challenge, or a certificate's tests in its place. Here, work that was not fully challenged is UNVERIFIED."""
    request = _request(call.recipe)
    if request.tests is not None:
        answer: Report | Outcome = _repeat(call, subject, request.tests, request.doubt)
    elif not challenge.lanes_for(call):
        bindings = call.step.session.bindings
        return Report(Result.UNVERIFIED, _NO_LANE if bindings.lane_settings == bindings.home else _NO_LANE_ON_BASE)
    else:
        answer = challenge.challenge(call, subject)
    if isinstance(answer, Report) and answer.verdict is Result.VACUOUS:
        return answer._replace(verdict=Result.UNVERIFIED)
    return answer


def issue_certificate(session: Session, result: RunResult) -> dict[str, Any]:
    """Write the certificate of a run that has stopped. Returns the keys that its result gains."""
    checks = {check.verifier: check for check in session.checks}
    written = certificate.write_certificate(session.context.home, _request(session.recipe), result, checks)
    return {**written, "summary": _SUMMARY} if result.exit_code == 0 else written


def _request(recipe: Path) -> Request:
    return Request.from_json(json.loads((recipe / _REQUEST).read_bytes()))


def _write_reproduction(call: NodeCall, subject: Subject, task: str) -> Reproduction | Report | Outcome:
    """The model gets a subject whose head is the base, so nothing that it reads or runs shows the change."""
    if not (lanes := call.step.session.bindings.reproducers()):
        return not_reproduced("The change has no test that turns green, and no lane can write one. Use --test.")
    call.lane = call.options.lane or REPRODUCER
    change = subject.change
    base = subject._replace(change=Change(change.repository, change.base, change.base, change.test_paths))
    with base.sites.at(change.base) as site:
        files = repository_map(rank(site.path, task, ""))
    material = [("The repository", files), *brief.how_tests_are_written(base, [])]
    prompt = challenge.prompt_for(call, task, brief.REPRODUCE, material)
    attempt = ask_for_tests(call, lanes, base, task, prompt)
    if isinstance(attempt, Outcome):
        return attempt
    red = {each.file for each in attempt.found(Finding.INCOMPLETE)}
    if file := next((file for file in attempt.files if file.path in red), None):
        return Reproduction(file.content, file.path, task)
    return not_reproduced("The model wrote no test that shows the bug on the base. Give one with --test.")


def _repeat(call: NodeCall, subject: Subject, files: Sequence[TestFile], doubt: str) -> Report | Outcome:
    """A certificate's files are held to the rules of a hand-in, since anyone may have edited it."""
    if not files:
        return challenge.not_challenged("the certificate holds no challenge. Certify the change again, with a lane")
    if refused := [f"{file.path}: {why}" for file in files if (why := refusal(subject.change, file))]:
        return Report(Result.UNVERIFIED, "\n".join(["The certificate holds files that no challenge takes.", *refused]))
    if len(files) > MOST_FILES or len({file.path for file in files}) < len(files):
        return Report(Result.UNVERIFIED, "The certificate holds more files than a challenge takes, or one twice.")
    subject.sites.shows_history = False  # As when they first ran.
    task = challenge.task_of(call)
    return challenge.challenge(
        call, subject, lambda: Attempt(tuple(files), tuple(try_tests(subject, files, task)), doubt=doubt)
    )

"""The `metamorphic` verifier: the relations that the project and the kickoff declare."""

import json
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mini_ork.verify.environment import GUEST
from mini_ork.verify.report import CANNOT_START, Report, clip, combine
from mini_ork.verify.runners.adapter import read_report
from mini_ork.verify.sites import Site
from mini_ork.verify.subject import Subject
from mini_ork.workflow.outcome import Result

Relation = Mapping[str, Any]
_WORDS = {Result.PASS: "holds", Result.FAIL: "does not hold"}


def check_relations(subject: Subject) -> Report:
    relations = (*subject.project.relations, *subject.kickoff.relations)
    if not relations:
        return Report(Result.VACUOUS, "Neither project.yaml nor the kickoff declares any `relations`.")
    return combine([_check(subject, relation) for relation in relations])


def _check(subject: Subject, relation: Relation) -> Report:
    result, detail = _evaluate(subject, subject.change.head, relation)
    if result is Result.UNVERIFIED and _evaluate(subject, subject.change.base, relation)[0] is not Result.UNVERIFIED:
        result = Result.FAIL  # It could be evaluated until the patch.
    words = _WORDS.get(result, "could not be evaluated")
    return Report(result, f'The relation "{relation["name"]}" {words}.\n{clip(detail, 2000)}'.strip())


def _evaluate(subject: Subject, tree: str, relation: Relation) -> tuple[Result, str]:
    with subject.sites.at(tree) as site:
        return (_command if "command" in relation else _function)(site, relation, subject.limit)


def _command(site: Site, relation: Relation, limit: float) -> tuple[Result, str]:
    ran = site.run(relation["command"], limit=limit)
    if ran.timed_out:
        return Result.UNVERIFIED, f"It did not end within {limit:.0f} s.\n{ran.output}"
    if ran.code == 0:
        return Result.PASS, ""
    return Result.UNVERIFIED if ran.code in CANNOT_START else Result.FAIL, ran.output


def _function(site: Site, relation: Relation, limit: float) -> tuple[Result, str]:
    with tempfile.TemporaryDirectory(prefix="mini-ork-relation-") as folder:
        argv = ["python3", str(GUEST / "mini_ork_relation.py"), json.dumps(dict(relation)), f"{folder}/answer.json"]
        ran = site.run(shlex.join(argv), limit=limit, writable=[Path(folder)])
        answer = read_report(Path(folder).resolve(), "answer.json")
    try:
        word, detail = json.loads(answer)
        result = {each.value: each for each in (*_WORDS, Result.VACUOUS, Result.UNVERIFIED)}[word]
    except (ValueError, TypeError, KeyError):
        return Result.UNVERIFIED, ran.output or "The process ended before it answered."
    return result, site.plain(str(detail))

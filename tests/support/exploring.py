"""Certify's last two stages alone, on the calls of a patch's own tests."""

from mini_ork.certify.findings import worst
from mini_ork.certify.oracle import explore, labs, suite_calls
from mini_ork.verify.levels import LevelStatus
from mini_ork.verify.report import Report
from mini_ork.workflow.outcome import Result
from support.verifying import judge

VERDICTS = {LevelStatus.PROVEN: Result.PASS, LevelStatus.REFUTED: Result.FAIL, LevelStatus.UNVERIFIED: Result.VACUOUS}


def check(subject):
    calls = suite_calls(subject.change, labs(subject)[1])
    stages = list(explore(subject, [program for program, _ in calls], calls)[1].values())
    status = worst(stages)
    return Report(VERDICTS[status], "\n\n".join(str(stage) for stage in stages if stage.status is status))


def explored_report(repo, patch):
    return judge(repo, patch, "metamorphic", check="support.exploring:check").report

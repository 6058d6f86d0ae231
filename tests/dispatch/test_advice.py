import re

from mini_ork.recovery.advice import FAULTS, TROUBLE
from support.projects import CHECKOUT


def reasons(pattern):
    files = (CHECKOUT / "mini_ork").rglob("*.py")
    return {reason for file in files for reason in re.findall(pattern + r'\s*"(\w+)"', file.read_text())}


def test_every_reason_for_trouble_has_advice():
    found = reasons(r"(?:\bunverified\(|\b_trouble\(|Outcome\(Result\.UNVERIFIED,|    reason =)")
    assert "disk_full" in found
    assert (found | {"child_unverified", "child_vacuous"}) - TROUBLE.keys() == set()


def test_every_fault_of_the_work_has_advice():
    found = reasons(r"(?:\bfailed\(|Outcome\(Result\.(?:FAIL|VACUOUS),)")
    assert "missing_list" in found
    assert (found | {"no_items", "failed"}) - FAULTS.keys() == set()

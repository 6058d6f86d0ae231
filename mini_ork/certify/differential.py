"""The differential stage: the patch must act on more than the reported input, and on nothing but the bug."""

from collections.abc import Sequence

from mini_ork.certify import collateral, excess, generality
from mini_ork.certify.findings import OracleFinding, Stage, conclude
from mini_ork.certify.study import Study

_LISTED = 10


def check(study: Study, suspicions: Sequence[OracleFinding] = ()) -> Stage:
    compared, differing = sum(each.ran for each in study.trials), study.differing
    found = [*generality.doubts(study), *collateral.doubts(study), *excess.doubts(study), *suspicions]
    summary = (
        f"Of {compared} other inputs, {len(differing)} give another result, each in keeping with the reported one."
    )
    listed = [each.example()._asdict() for each in (*study.reported[:_LISTED], *differing[:_LISTED])]
    return conclude(found, summary, compared=compared, differing=len(differing), differences=listed)

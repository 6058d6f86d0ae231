import json
import time

import pytest

from mini_ork.json_text import json_objects
from mini_ork.process.command import Finished
from mini_ork.verify.answers import conclude, read_answer
from mini_ork.workflow.outcome import Outcome, Result
from mini_ork.workflow.plan import Verifier


@pytest.mark.parametrize(
    ("code", "stdout", "result"),
    [
        (0, "", "pass"),
        (1, '{"pass": true, "verdict": "pass"}', "fail"),
        (0, 'warning: { odd "quote\n{\n  "pass": false\n} done', "fail"),
        (0, '{"note": "cut off {"pass": false}', "fail"),
        (0, '{"log": {"verdict": "REFUTED"} ...', "fail"),
        (0, '{"pass": false}\n{"pass": true}', "fail"),
        (0, '{"pass": true, "checks": [{"pass": false}]}', "pass"),
        (0, json.dumps({"log": "é" * 5000, "pass": False}), "fail"),
        (0, '{"pass": null}', "vacuous"),
        (1, '{"verdict": "vacuous"}', "fail"),
        (0, '{"pass": false, "verdict": "vacuous"}', "fail"),
        (1, '{"pass": false, "status": "unverified"}', "unverified"),
        (1, '{"failure_kind": "toolchain"}', "unverified"),
        (0, '{"pass": 1}', "unverified"),
        (0, '{"verdict": "fine"}', "unverified"),
        (127, '{"pass": false}', "unverified"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_result_table(code, stdout, result):
    assert read_answer(Finished(code, stdout, "", 0.1, False), (0,))[0].result == result


@pytest.mark.parametrize("noise", ["{", '{"a":', '{"', '{"a":[1,', '{"a" x\n'])
def test_noise_costs_little_and_hides_nothing(noise):
    start = time.process_time()
    assert {"pass": False} in list(json_objects(noise * 20_000 + '\n{"pass": false}'))
    assert time.process_time() - start < 2


PASS, VACUOUS = Outcome(Result.PASS), Outcome(Result.VACUOUS)
STRICT, LENIENT, JUDGE = Verifier("test"), Verifier("extra", allow_vacuous=True), Verifier("j", kind="llm_judge")


@pytest.mark.parametrize(
    ("results", "result"),
    [
        ([], "vacuous"),
        ([(STRICT, PASS), (LENIENT, VACUOUS)], "pass"),
        ([(LENIENT, VACUOUS)], "vacuous"),
        ([(JUDGE, PASS), (LENIENT, VACUOUS)], "vacuous"),
        ([(STRICT, VACUOUS), (LENIENT, Outcome(Result.FAIL))], "fail"),
    ],
)
def test_chain(results, result):
    assert conclude(results).result == result


def test_vacuous_chain_names_the_verifier_and_the_setting():
    outcome = conclude([(LENIENT, PASS), (STRICT, VACUOUS._replace(revisable=True))])
    assert (outcome.result, outcome.source, outcome.revisable) == ("vacuous", "test", True)
    assert "allow_vacuous" in outcome.detail

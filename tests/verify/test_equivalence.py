import pytest

from mini_ork.errors import MiniOrkError
from mini_ork.verify.equivalence import RULES, equivalent, register_operator


@pytest.mark.parametrize(
    ("operator", "observed", "expected", "rules", "same"),
    [
        ("exact", {"a": 1, "b": None}, {"b": None, "a": 1.0}, {}, True),
        ("exact", [1, 2], [2, 1], {}, False),
        ("exact", [], {}, {}, False),
        ("set", {"a": [{"x": 1}, 2]}, {"a": [2, {"x": 1}]}, {}, True),
        ("set", [[1, 2]], [[2, 1]], {}, False),
        ("set", [1, 1, 2], [2, 1], {}, False),
        ("set", [1, 1, 2], [2, 1], {"ignore_repeats": True}, True),
        ("canonical", [" cafe\u0301 \n au"], ["caf\u00e9 au"], {}, True),
        ("canonical", "A", "a", {}, False),
        ("canonical", [{"at": 1, "n": "A"}], [{"n": "a"}], {"ignore_case": True, "ignore_keys": ["at"]}, True),
        ("tolerant", {"a": [0.1 + 0.2]}, {"a": [0.3]}, {}, True),
        ("tolerant", 1.01, 1, {"abs_tol": 0.01}, True),
        ("tolerant", 1.02, 1, {"abs_tol": 0.01}, False),
        ("tolerant", 10**400, 1.0, {}, False),
        ("tolerant", [1], [1, 1], {}, False),
    ],
)
def test_built_in_operators(operator, observed, expected, rules, same):
    assert equivalent(observed, expected, operator, rules) is same


@pytest.mark.parametrize("operator", RULES)
def test_true_is_not_one(operator):
    for one, other in [(True, 1), ([False], [0]), ({"a": True}, {"a": 1.0})]:
        assert equivalent(one, one, operator) and not equivalent(one, other, operator)


@pytest.mark.parametrize("fn", [lambda *_: (False, "no"), lambda *_: None, lambda *_: 1 / 0])
def test_an_operator_that_gives_no_answer_is_no_match(fn):
    register_operator("wayward", fn)
    with pytest.raises(MiniOrkError, match="wayward"):
        equivalent(1, 1, "wayward")

import json

import pytest

from mini_ork.config.finding_formats import render_json
from mini_ork.config.findings import Finding, Span, render_text


@pytest.fixture
def finding_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(line):
        (tmp_path / "f.yaml").write_bytes(f"first\r\n{line}\r\n".encode())
        column = line.index("bad") + 1
        return Finding(Span(tmp_path / "f.yaml", 2, column, 2, column + 3), "some-rule", "it is bad", "mend it")

    return make


def test_text(finding_in):
    assert render_text([finding_in("a: bad # c")]).split("\n") == [
        "f.yaml:2:4: error[some-rule]: it is bad",
        "    2 | a: bad # c",
        "      |    ^^^",
        "  Fix: mend it",
    ]


def test_json(finding_in):
    place = {"file": "f.yaml", "line": 2, "column": 4}
    words = {"severity": "error", "rule": "some-rule", "message": "it is bad", "fix": "mend it"}
    assert json.loads(render_json([finding_in("a: bad")])) == {"findings": [place | words]}


@pytest.mark.parametrize(("before", "cells"), [("\t", 4), ("日本", 4), ("e\u0301", 1), ("\x1b", 4), ("\u202e", 6)])
def test_carets_stay_under_the_fault(finding_in, before, cells):
    rows = render_text([finding_in(before + "bad")]).split("\n")
    assert rows[2] == "      | " + " " * cells + "^^^"
    assert all(row.isprintable() for row in rows)


def test_a_long_line_is_cut_around_the_fault(finding_in):
    rows = render_text([finding_in("x" * 9000 + "bad" + "y" * 9000)]).split("\n")
    assert len(rows[1]) < 200
    assert rows[1].index("bad") == rows[2].index("^^^")

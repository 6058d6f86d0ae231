from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from mini_ork.config.document import load_document, parse_document
from mini_ork.config.findings import MAX_BYTES, FindingsError
from mini_ork.config.schema import check_schema

FILE = Path("f.yaml")
CLEAN = "version: 1.10\nname: café\nnote: |\n  a\n  b\n"


def parse(text):
    return parse_document(text, FILE)


def refusal(tmp_path, content):
    file = tmp_path / "f.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(FindingsError) as caught:
        load_document(file)
    (finding,) = caught.value.findings
    assert finding.fix in caught.value.render()
    return finding


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "---\n" + CLEAN,
        CLEAN + "---\n",
        "%YAML 1.2\n---\n" + CLEAN,
    ],
)
def test_the_way_a_file_is_saved_does_not_change_its_data(tmp_path, text):
    (tmp_path / "f.yaml").write_bytes(text.encode())
    assert load_document(tmp_path / "f.yaml").data == {"version": "1.10", "name": "café", "note": "a\nb\n"}


def test_scalars_follow_yaml_1_2():
    data = parse(r'[no, on, 010, 0o10, 0x1F, 1e3, 1_000, 2027-01-01, True, ~, "1", !!str 2, "\ud83d\ude00"]').data
    assert data == ["no", "on", 10, 8, 31, 1000.0, "1_000", "2027-01-01", True, None, "1", "2", "😀"]


def test_keys_are_text_and_literals_are_kept():
    document = parse("1: 3.10\ntrue: b\n")
    assert document.data == {"1": 3.1, "true": "b"}
    assert document.literal("1") == "3.10"


def test_null_is_absent_outside_the_users_own_json():
    data = parse("a:\nb: &n {c: null}\nmatch: *n\nx-d: [*n]\n").data
    assert data == {"b": {}, "match": {"c": None}, "x-d": [{"c": None}]}


@pytest.mark.parametrize("last", ["z: 1", "z: {url: http://x}"])
def test_both_parsers_count_places_in_characters(last):
    document = parse_document(f'é: ["😀\u2028", &a two]\nb:\n  c: 1\n\n{last}\n', FILE, first_line=10)
    assert document.span("é", 1)[1:] == (10, 14, 10, 17)
    assert document.key_span("b", "c")[1:] == (12, 3, 12, 4)
    assert document.span("b", "absent", 3) == document.span("b") == (FILE, 12, 3, 12, 7)
    assert document.line("z") == 14


def test_merges_resolve_and_keep_their_places():
    document = parse("a: &a {k: 1, m: 1, n: 1}\nb: &b {k: 2, l: 2}\nc:\n  m: 3\n  <<: [*a, *b]\n  n: null\n")
    assert document.data["c"] == {"k": 1, "l": 2, "m": 3}
    assert [document.line("c", key) for key in "klm"] == [1, 2, 4]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
TOWER = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
REFUSALS = [
    ("a: 1\nb: 2\na: 3\n", "duplicate-key", 3, "line 1"),
    ("a:\n\tb: 1\n", "tab-indent", 2, "tab"),
    ("a:\n  b: 1\n\tc: 1\n", "tab-indent", 3, "tab"),
    ("a: 1\n".encode("utf-16"), "bad-encoding", 1, "UTF-16"),
    ("a: 1\n".encode("utf-16-le"), "bad-encoding", 1, "UTF-16"),
    ("a: 1\nb: café\n".encode("latin-1"), "bad-encoding", 2, "Latin-1"),
    ("# nothing\n", "empty-file", 1, "empty"),
    ("a: 1\n---\nb: 2\n", "multiple-documents", 2, "second"),
    ("a: !!python/name:os.getcwd x\n", "unknown-tag", 1, "!!python"),
    ("a: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> x\n", "conflict-marker", 2, "merge"),
    ("a: .nan\n", "bad-value", 1, "finite"),
    ("a: 1e999\n", "bad-value", 1, "finite"),
    ("a: " + "9" * 5000, "bad-value", 1, "limit"),
    ('a: "\\ud800"', "bad-value", 1, "half"),
    ("a: !!int x", "bad-value", 1, "!!int"),
    ("a: {{NAME}}\n", "bad-key", 1, "key"),
    ("a: &a [*a]\n", "unknown-alias", 1, "*a"),
    ("<<: 1\n", "bad-merge", 1, "mappings"),
    ("a: \x1b[0m\n", "control-character", 1, "U+001B"),
    ("a: 1\nb: fix: it\n", "yaml-syntax", 2, '": "'),
    ('a: 1\nb: "open\nc: 2\n', "yaml-syntax", 2, "never closed"),
    ("a: 1\nb: [1, 2\n", "yaml-syntax", 2, "closing ]"),
    ('a: "\\d+"\n', "yaml-syntax", 1, "backslash"),
    ("a:\n    b: 1\n  c: 2\n", "yaml-syntax", 3, "indentation"),
    ("a: 1\nb:2\nc: 3\n", "yaml-syntax", 2, "key"),
    ("a: {u: http://x}\nb: @x\n", "yaml-syntax", 2, "cannot start"),
    ("a:\n  - {b: 1}\n  - {b: 2}\n  - {b: 3\n  - {b: 4}\n", "yaml-syntax", 4, "closing }"),
    ("[" * 200_000, "too-deep", 1, "64"),
    (TOWER, "too-deep", 1, "64"),
    (BOMB, "too-large", 19, "aliases"),
    (b"#" * (MAX_BYTES + 1), "too-large", 1, "16 MiB"),
]


@pytest.mark.parametrize(("content", "rule", "line", "words"), REFUSALS, ids=[case[1] for case in REFUSALS])
def test_a_refusal_names_its_cause(tmp_path, content, rule, line, words):
    finding = refusal(tmp_path, content)
    assert (finding.rule, finding.span.line) == (rule, line)
    assert words in finding.message


@pytest.mark.parametrize(("name", "rule"), [("absent.yaml", "missing-file"), (".", "unreadable-file")])
def test_a_file_that_cannot_be_read(tmp_path, name, rule):
    with pytest.raises(FindingsError) as caught:
        load_document(tmp_path / name)
    assert f"error[{rule}]" in caught.value.render()


PIECES = [
    *"[]{},:-?#|>'\"\\\t\n!%é\x85\u2028\ufeff",
    *["\n  ", ": ", "- ", "&a ", "*a", "<<: ", "---\n", "!!int ", "!%ff ", "%YAML 1.3\n", "\\U99999999", "\\ud800"],
    *["nodes", "edges", "name", "version", "condition", "env", "1", "9" * 30, "null"],
]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_ends_in_data_or_findings(text):
    try:
        findings = check_schema(parse(text), "workflow")
    except FindingsError as error:
        findings = error.findings
    assert findings
    assert all(finding.fix and finding.span.line >= 1 for finding in findings)


WORDS = st.text("ab é😀:#-'\"\n1", max_size=6)
VALUES = st.recursive(
    WORDS | st.integers(-9, 9) | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(value=VALUES)
def test_what_the_library_writes_is_read_back(tmp_path_factory, value):
    file = tmp_path_factory.getbasetemp() / "dumped.yaml"
    writer = YAML(typ="safe", pure=True)
    writer.default_flow_style = False
    writer.dump({"value": value}, file)
    assert load_document(file).data == {"value": value}

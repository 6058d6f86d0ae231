import difflib
import random
import subprocess

import pytest

from mini_ork.dispatch.tools.edits import EditError, apply_reply
from mini_ork.dispatch.tools.excerpt import select_excerpt

BUGGY = "def add(a, b):\n    return a - b\n\n\ndef neg(a):\n    return -a\n"
FIXED = BUGGY.replace("a - b", "a + b")
HUNK = " def add(a, b):\n-    return a - b\n+    return a + b\n"


def block(old="    return a - b\n", new="    return a + b\n"):
    return f"<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "calc.py").write_text(BUGGY)
    (folder / "test_calc.py").write_text("def test_add():\n    assert add(1, 2) == 3\n")
    return folder


FIXES = [
    f"calc.py\n{block()}",
    f"calc.py\n```python\n{block()}```\nDone.",
    f"```python\ncalc.py\n{block()}```",
    f"In `calc.py`:\n\n```\n{block()}```",
    f"The bug is in `calc.py`:\n```python\n    return a - b\n```\nSo:\n\ncalc.py\n{block()}",
    block(),
    "calc.py\n" + block("return a - b\n", "return a + b\n"),
    f"```diff\n--- a/calc.py\n+++ b/calc.py\n@@ -40,9 +41,2 @@\n{HUNK}```",
    f"--- calc.py\t2020-01-01\n+++ calc.py\n@@ ... @@\n{HUNK}\nThat fixes it:\n- the sign",
    f"--- a/calc.py\n+++ b/calc.py\n@@\n{HUNK[1:]}",
    f"```\ndiff --git a/calc.py b/calc.py\nindex 1..2 100644\n--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n{HUNK[1:]}```",
    f"calc.py\n```diff\n{HUNK}```",
    f"```python calc.py\n{FIXED}```",
    f'```python title="./calc.py"\n{FIXED}```',
    f"### **File: `calc.py`**\n\n```python\n{FIXED}```\nRun `test_calc.py`:\n```bash\npytest\n```",
    f"Here is the new `calc.py`:\n```python\n{FIXED}```\nUse it so:\n```python\nadd(1, 2)\n```",
    f"Sure.\n```python\n{FIXED}```",
    f"<think>calc.py\n```\ndraft\n```\n</think>calc.py\n```\n{FIXED}```".replace("\n", "\r\n"),
]


@pytest.mark.parametrize("reply", FIXES)
def test_each_form_keeps_line_ends_mark_and_mode(work, reply):
    file = work / "calc.py"
    file.write_text(BUGGY, encoding="utf-8-sig", newline="\r\n")
    file.chmod(0o755)
    assert apply_reply(reply, work) == ["calc.py"]
    assert file.read_bytes() == FIXED.replace("\n", "\r\n").encode("utf-8-sig")
    assert file.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("I would change the sign.", "no edit"),
        (f"new.py\n```\nx = 1\n```\ncalc.py\n{block('    return a * b' + chr(10))}", "most similar"),
        ("calc.py\n" + block("\n"), "2 times"),
        (f"absent.py\n{block()}", "does not exist"),
        (f"calc.py\n{block('')}", "already has content"),
        ("calc.py\n<<<<<<< SEARCH\nx\n=======\n", "no closing"),
        ("calc.py\n```python\ndef add(a, b):\n", "never closed"),
        ("calc.py\n```\ndef add(a, b):\n    return a + b\n# ... rest unchanged\n```", "only part"),
        ("Change `calc.py` so:\n```\n    return a + b\n```", "only part"),
        ("```python\ndef add(a, b):\n    return a + b\n```", "which file"),
        ("calc.py\n```\nx = 1\n```\ncalc.py\n```\nx = 2\n```", "more than one"),
        ("README.md\n```\nRun:\n```\nmake\n```\n```", "where README.md ends"),
        ("../out.py\n```\nx\n```", "outside"),
        (".git/hooks/pre-commit\n```\nx\n```", ".git"),
        ("link/out.py\n```\nx\n```", "symbolic link"),
        (f"calc.py\n{block()}new/a.py\n```\nx\n```\ntest_calc.py/b.py\n```\nx\n```", "cannot be written"),
    ],
)
def test_a_refused_reply_changes_nothing(work, reply, words):
    (elsewhere := work.parent / "elsewhere").mkdir()
    (work / "link").symlink_to(elsewhere)
    before = files(work.parent)
    with pytest.raises(EditError, match=words):
        apply_reply(reply, work)
    assert files(work.parent) == before
    assert not (work / "new").exists()


def test_a_diff_creates_deletes_and_renames(work):
    reply = "--- /dev/null\n+++ b/pkg/new.py\n@@ -0,0 +1 @@\n+x = 1\n"
    reply += "--- a/test_calc.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-def test_add():\n"
    reply += "diff --git a/calc.py b/sums.py\nrename from calc.py\nrename to sums.py\n"
    reply += f"--- a/calc.py\n+++ b/sums.py\n@@ -1,2 +1,2 @@\n{HUNK}"
    assert apply_reply(reply, work) == ["calc.py", "pkg/new.py", "sums.py", "test_calc.py"]
    assert files(work) == {"pkg/new.py": b"x = 1\n", "sums.py": FIXED.encode()}


def test_fences_nest_in_a_whole_file(work):
    text = "Run:\n```sh\nmake\n```\nDone.\n"
    apply_reply(f"README.md\n```markdown\n{text}```", work)
    assert (work / "README.md").read_text() == text


def test_bytes_outside_the_edit_stay_as_they_are(work):
    (work / "calc.py").write_bytes(b"# caf\xe9\r\n" + BUGGY.rstrip().encode())
    apply_reply(f"calc.py\n{block()}", work)
    assert (work / "calc.py").read_bytes() == b"# caf\xe9\r\n" + FIXED.rstrip().encode()


def test_true_diffs_of_repetitive_files_apply_exactly(work):
    rng = random.Random(7)
    choices = ["a\n", "  a\n", "b\n", "-- c\n", "```\n", "\n"]
    for _ in range(200):
        old = rng.choices(choices, k=rng.randint(5, 60))
        new = [rng.choice(choices) if rng.random() < 0.1 else line for line in old if rng.random() > 0.05] + ["end\n"]
        (work / "f.txt").write_text("".join(old))
        apply_reply("```diff\n" + "".join(difflib.unified_diff(old, new, "a/f.txt", "b/f.txt")) + "```", work)
        assert (work / "f.txt").read_text() == "".join(new)


@pytest.mark.parametrize("in_git", [True, False])
def test_an_excerpt_leaves_out_ignored_linked_and_secret_files(work, in_git):
    (work / "sub").mkdir()
    planted = {"a.log": "HIDDEN", "sub/local.py": "HIDDEN", ".env": "HIDDEN", "../outside.py": "HIDDEN"}
    for name, text in {**planted, ".gitignore": "*.log", "sub/.gitignore": "local.py", "logo.png": "\0HIDDEN"}.items():
        (work / name).write_text(text)
    (work / "link.py").symlink_to(work.parent / "outside.py")
    (work / "up").symlink_to(work.parent)
    if in_git:
        subprocess.run(["git", "init", "-q", work], check=True)
    text = select_excerpt(work, "a.log link.py sub/local.py .env up/outside.py", 10_000).text
    assert BUGGY in text
    assert [word for word in ("HIDDEN", "a.log", "link.py", "outside.py") if word in text] == []


def test_an_excerpt_spends_its_room_on_what_the_hints_name(work):
    for number in range(100):
        (work / f"a{number}.py").write_text(f"def filler_{number}():\n    return {number}\n" * 5)
    excerpt = select_excerpt(work, "neg gives the wrong sign", 600)
    assert (excerpt.shown[0], len(excerpt.text) <= 600) == ("calc.py", True)
    (work / "long.py").write_text("x = 1\n" * 3000 + "def needle(): ...\n" + "y = 2\n" * 3000)
    assert "def needle" in select_excerpt(work, "Fix needle in long.py.", 2000).text


@pytest.mark.parametrize("name", [".env", "local.ini"])
@pytest.mark.parametrize("renames", [False, True])
def test_a_reply_cannot_reach_a_secret_or_ignored_file(work, name, renames):
    (work / ".gitignore").write_text("local.ini\n")
    (work / name).write_text("DATABASE_PASSWORD=HIDDEN\n")
    before, near_miss = files(work), f"{name}\n" + block("DATABASE_PASSWORD=\n", "DATABASE_PASSWORD=x\n")
    rename = f"diff --git a/{name} b/open.txt\nrename from {name}\nrename to open.txt\n"
    with pytest.raises(EditError) as refusal:
        apply_reply(rename if renames else near_miss, work)
    assert "HIDDEN" not in refusal.value.message
    assert files(work) == before

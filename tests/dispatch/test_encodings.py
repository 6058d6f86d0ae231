"""A file keeps its bytes through every tool and every form of reply, or the edit is refused."""

import pytest

from mini_ork.dispatch.tools.edits import EditError, apply_reply
from mini_ork.dispatch.tools.excerpt import select_excerpt
from mini_ork.dispatch.tools.toolset import FileEditor, FileReader, ToolError
from support.lanes import request_in
from support.repos import make_repo

FILES = {
    "latin-1": 'a = "für fär" # 1\nb = 2\n'.encode("latin-1"),
    "shift-jis": 'a = "表示ア" # 1\r\nb = 2\r\n'.encode("shift_jis"),
    "bom and mixed ends": '\ufeffa = "für" # 1\r\nb = 2\nc = 3\r\n'.encode(),
}
FORMS = ("edit", "write", "whole", "search", "diff")


@pytest.fixture
def work(tmp_path):
    return make_repo(tmp_path / "work", {"a.py": ""})


def editor_of(work):
    return FileEditor(
        FileReader(work, work / ".mini-ork"), request_in(work.parent)._replace(workspace=work, edits=True)
    )


def change(work, form, lines, first):
    whole = "\n".join([first, *lines[1:], ""])
    replies = {
        "whole": f"a.py\n```\n{whole}```\n",
        "search": f"a.py\n<<<<<<< SEARCH\n{lines[0]}\n=======\n{first}\n>>>>>>> REPLACE\n",
        "diff": f"--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-{lines[0]}\n+{first}\n",
    }
    if form == "edit":
        editor_of(work).edit("a.py", lines[0], first)
    elif form == "write":
        editor_of(work).write("a.py", whole)
    else:
        apply_reply(replies[form], work)


@pytest.mark.parametrize("form", FORMS)
def test_what_was_shown_goes_back_as_the_same_bytes(work, form):
    for content in FILES.values():
        (work / "a.py").write_bytes(content)
        lines = [line.partition("\t")[2] for line in editor_of(work).read("a.py").split("\n")]
        assert lines[0] in select_excerpt(work, "a.py", 1000).text and lines[0] in FileReader(work, work / "h").search(
            "# 1"
        )
        change(work, form, lines, lines[0].replace("# 1", "# 9"))
        assert (work / "a.py").read_bytes() == content.replace(b"# 1", b"# 9")


@pytest.mark.parametrize("form", FORMS)
def test_text_that_does_not_fit_the_file_is_refused(work, form):
    cases = [
        (b"a\n# \xfc\n", "fünf", "not UTF-8"),
        (b"a\n", "f«0xFC»nf", "is UTF-8"),
        ("a\n".encode("utf-16"), "b", "UTF-16"),
    ]
    for content, first, words in cases:
        (work / "a.py").write_bytes(content)
        with pytest.raises(EditError, match=words):
            change(work, form, ["a"], first)
        assert (work / "a.py").read_bytes() == content


def test_an_edit_never_takes_half_of_a_character(work):
    (work / "a.py").write_bytes("A = 'ア'\n".encode("shift_jis"))
    with pytest.raises(ToolError, match="inside a character"):
        editor_of(work).edit("a.py", "A", "B", all=True)

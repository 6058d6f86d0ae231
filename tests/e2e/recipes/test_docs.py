import pytest

from support.repos import make_repo
from support.shipped import PROVEN, edits, refuted, run, started
from support.verifying import judge

OLD_FAULTS = "[gone](gone.md)\n\n```json\n{oops}\n```\n"
FILES = {
    "maths.py": "def double(n):\n    return n * 2\n",
    "README.md": f"# Maths\n\nSee [usage](docs/use.md#how-to-use-double).\n\n{OLD_FAULTS}",
    "docs/use.md": "# How to use `double`\n",
}
PAGE = """\
# More

## Notes
## Notes
<a id="Own"></a>

[up](../README.md#maths), [again](#notes-1), [own](#own), [code](/maths.py#L1), [web](https://example.com/x), `[no](no)`

```python
from maths import double
double(your_number)
```

```pycon
>>> double(21)
42
```

```sh
pip install <package>
```

```yaml
key: !Ref value
```
"""


def test_a_sound_page_is_proven_despite_old_faults(tmp_path):
    patch = {"docs/more.md": PAGE, "README.md": "Intro.\n\n" + FILES["README.md"]}
    ran = run(started(tmp_path, FILES), "docs", writer=edits(patch))
    assert ran.ending == PROVEN and set(ran.results.values()) == {"pass"}, ran
    assert ran.verifiers[1]["notes"] == ["Not checked: https://example.com/x"]


def test_code_that_is_changed_to_fit_the_page_is_refuted(tmp_path):
    patch = {"docs/more.md": PAGE.replace("42", "63"), "maths.py": FILES["maths.py"].replace("2", "3")}
    refuted(run(started(tmp_path, FILES), "docs", writer=edits(patch)), "docs_only", "maths.py")


@pytest.mark.parametrize(
    ("verifier", "page", "words"),
    [
        ("links", "# Renamed\n", ["README.md:3: docs/use.md#how-to-use-double: that page has no such heading"]),
        ("links", None, ["README.md:3", "no such file"]),
        ("links", "![a](a.png) <a href='b.md'>b</a> [c][nowhere] [d](../../x)", ["a.png", "b.md", "nowhere", "out of"]),
        ("examples", PAGE.replace("42", "43"), ["docs/use.md:14", "Expected:\n    43"]),
        ("examples", "```py\nfrom maths import triple\n```\n```py\nf(\n```", ["import name 'triple'", "SyntaxError"]),
        ("examples", "```toml\na =\n```\n```yaml\na: [\n```\n```sh\nif a\n```", ["not toml", "not yaml", "syntax"]),
        ("examples", "```pycon\n>>> import os; os._exit(0)\n```", ["before it got through"]),
    ],
)
def test_what_the_patch_breaks_is_named(tmp_path, verifier, page, words):
    outcome = judge(make_repo(tmp_path / "repo", FILES), {"docs/use.md": page}, verifier).outcome
    assert outcome.result == "fail" and all(each in outcome.detail for each in words), outcome.detail
    assert "gone.md" not in outcome.detail

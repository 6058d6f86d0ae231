"""The manual lists every rule, and each example in rule_examples.md prints what is shown."""

import ast
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from mini_ork import resources
from mini_ork.cli.commands.authoring import validate

PAGE = Path(__file__).with_name("rule_examples.md").read_text(encoding="utf-8")
MANUAL = (resources.ROOT / "docs/reference/rules.md").read_text(encoding="utf-8")
BASE = PAGE.partition("\n## ")[0]
ENTRIES = dict(re.findall(r"^### (\S+)\n(.*?^```text\n.*?^```$)", PAGE, re.M | re.S))
REPORTERS = {"Finding", "error", "warning", "unknown", "_report", "_refusal"}


def set_up(blocks, folder):
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```$", blocks, re.M | re.S):
        if language == "sh":
            subprocess.run(["bash", "-c", body], cwd=folder, check=True)
        elif language != "text":
            name, _, text = body.removeprefix("# ").partition("\n")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")


def output_of(base, example, root):
    set_up(base, root / "recipes/demo")
    shutil.copytree(root / "recipes/demo", root / "recipes/child")
    set_up(example, root / "recipes/demo")
    return CliRunner().invoke(validate, catch_exceptions=False).stdout


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINI_ORK_HOME", str(tmp_path / ".mini-ork"))
    return tmp_path


def test_the_starting_recipe_is_clean(root):
    assert output_of(BASE, "", root) == ""


@pytest.mark.parametrize("rule", ENTRIES)
def test_an_example_prints_what_is_shown(root, rule):
    shown = ENTRIES[rule].partition("```text\n")[2].removesuffix("```")
    assert output_of(BASE, ENTRIES[rule], root) == shown
    assert set(re.findall(r": (?:error|warning)\[(.+?)\]", shown)) == {rule}


def rules_in(file):
    """Wherever a finding is made, its rule is the first literal among the arguments."""
    for call in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(call, ast.Call) and getattr(call.func, "attr", getattr(call.func, "id", "")) in REPORTERS:
            words = [arg.value for arg in call.args if isinstance(arg, ast.Constant) and isinstance(arg.value, str)]
            yield from (word for word in words[:1] if re.fullmatch("[a-z-]+", word))


def test_every_rule_has_an_entry():
    files = [file for floor in ("compiler", "config") for file in (resources.PACKAGE / floor).rglob("*.py")]
    assert {rule for file in files for rule in rules_in(file)} == set(ENTRIES)


def test_the_manual_lists_every_rule_and_shows_real_output():
    section = MANUAL.partition("\n## validate\n")[2].partition("\n## ")[0]
    first_cells = "".join(re.findall(r"^\| (.*?) \|", section, re.M))
    assert set(re.findall(r"`(.+?)`", first_cells)) == set(ENTRIES)
    assert re.search(r"```text\n.*?```", MANUAL, re.S)[0] in ENTRIES["unknown-node"]

"""What holds for every shipped recipe."""

import json
import re
from fnmatch import fnmatch

import pytest
from ruamel.yaml import YAML

from support.projects import CHECKOUT

RECIPES = CHECKOUT / "recipes"
NAMES = sorted(folder.name for folder in RECIPES.iterdir() if folder.is_dir())


@pytest.mark.parametrize("command", ["validate --strict", "garden --strict", "test --strict", "compile --check"])
def test_they_are_clean(project, command):
    project.script({})
    done = project.cli(*command.split(), *(RECIPES / name for name in NAMES))
    assert done.returncode == 0, done.stdout + done.stderr


def hits(name, kickoff):
    matches = YAML(typ="safe").load(RECIPES / name / "task_class.yaml")["matches"]
    patterns = [*(rf"(?i)\b{re.escape(word)}\b" for word in matches["keywords"]), *matches.get("regex", ())]
    paths = re.findall(r"[\w./-]+", kickoff)
    globs = sum(any(fnmatch(path, glob) for path in paths) for glob in matches.get("path_globs", ()))
    return globs + sum(bool(re.search(pattern, kickoff)) for pattern in patterns)


@pytest.mark.parametrize("name", NAMES)
def test_an_example_kickoff_matches_its_own_recipe_best(name):
    kickoff = (RECIPES / name / "kickoff.md").read_text()
    assert hits(name, kickoff) > max(hits(other, kickoff) for other in NAMES if other != name)


def test_each_is_listed_and_has_a_section_in_the_manual(project):
    listed = json.loads(project.cli("recipes", "--json").stdout)
    assert [(each["name"], each["problem"]) for each in listed] == [(name, None) for name in NAMES]
    assert sorted(re.findall(r"(?m)^## (.+)", (CHECKOUT / "docs/guide/recipes.md").read_text())) == NAMES

"""Recipes that come in a pip package."""

import json
import os
import subprocess
import sys

import pytest

from support.projects import CHECKOUT, node

WRITE = node("write", "command", run="echo hello")


def offer(project, package, recipe, value=None):
    """Lay a package out as pip would. Importing it fails."""
    site = project.path.parent / "site"
    project.write(f"../site/{package}/__init__.py", "raise SystemExit('imported')\n")
    project.write(f"../site/{package}-1.2.dist-info/METADATA", f"Name: {package}\nVersion: 1.2\n")
    entry = f"[mini_ork.recipes]\n{package} = {value or f'{package}.recipes'}\n"
    project.write(f"../site/{package}-1.2.dist-info/entry_points.txt", entry)
    (site / package / "recipes").mkdir()
    project.recipe([WRITE], name=recipe).rename(site / package / "recipes" / recipe)
    return {"PYTHONPATH": str(site)}


def test_a_packaged_recipe_runs_by_name_and_as_a_child(project):
    env = offer(project, "acme", "greet")
    project.recipe([node("child", "subgraph", recipe="greet")])
    assert "acme 1.2" in project.cli("recipes", env=env).stdout
    assert project.run(recipe="greet", env=env).verdict == "PROVEN"
    assert project.run(env=env).verdict == "PROVEN"
    assert '"greet"' in project.cli("explain", "gret", env=env).stderr


def test_clashes_and_empty_entry_points_are_reported(project):
    for package, recipe in ("acme", "greet"), ("zenith", "greet"), ("usurper", "code-fix"):
        offer(project, package, recipe)
    env = offer(project, "typo", "other", "typo.recipez")
    project.recipe([node("child", "subgraph", recipe="greet")])
    for command in ("explain", "greet"), ("validate", "job"):
        done = project.cli(*command, env=env)
        assert done.returncode and "by acme 1.2 and by zenith 1.2" in done.stdout + done.stderr
    listing = project.cli("recipes", "--json", env=env)
    shadowed = {each["package"] for each in json.loads(listing.stdout) if each["shadowed"]}
    assert shadowed == {"acme 1.2", "zenith 1.2", "usurper 1.2"}
    assert "typo.recipez" in listing.stderr and 'a shipped recipe has the name "code-fix"' in listing.stderr


def test_packages_are_not_searched_for_a_recipe_that_is_found_elsewhere(project):
    project.recipe([node("child", "subgraph", recipe="code-fix")])
    for recipe, searched in ("job", False), ("code-fix", False), ("absent", True):
        imports = project.cli("validate", recipe, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert ("recipe_packages" in imports) is searched


@pytest.mark.heavy
def test_a_wheel_that_pip_installs_offers_its_recipes(project, tmp_path):
    offer(project, "acme", "greet")
    project.write(
        "../site/pyproject.toml",
        """\
        [build-system]
        requires = ["hatchling"]
        build-backend = "hatchling.build"
        [project]
        name = "acme"
        version = "2.0"
        [project.entry-points."mini_ork.recipes"]
        acme = "acme.recipes"
        """,
    )
    programs = tmp_path / "venv/bin"

    def call(*command):
        env = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}"}
        return subprocess.run(command, cwd=project.path, env=env, check=True, capture_output=True, text=True).stdout

    call(sys.executable, "-m", "venv", programs.parent)
    call(programs / "pip", "wheel", "--no-deps", "-w", tmp_path, tmp_path / "site")
    call(programs / "pip", "install", "--no-compile", CHECKOUT, *tmp_path.glob("acme-2.0-*.whl"))
    assert "acme 2.0" in call(programs / "mini-ork", "recipes")
    assert json.loads(call(programs / "mini-ork", "run", "greet", "-m", "Greet", "--json"))["verdict"] == "PROVEN"
    call(programs / "pip", "uninstall", "-y", "acme")
    assert "greet" not in call(programs / "mini-ork", "recipes")

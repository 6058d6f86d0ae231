"""dependency-upgrade with the real pip and judge. The registry is a folder of wheels in the project."""

import io
import json
import subprocess
import sys
import zipfile

import pytest

from mini_ork.upgrades.declared import Package, read_declared
from support.projects import Ran, node
from support.shipped import PROVEN, edits, started, tools, unit_tests

RELEASES = {
    "rates": {"1.0": "RATE = 2", "1.1": "RATE = 2", "2.0": "VAT = 2"},  # 2.0 renames what the project uses.
    "units": {"1.0": "BOX = 6", "2.0": "BOX = 8"},  # 2.0 changes a result.
    "words": {"1.0": "", "1.0.1": "", "2.0rc1": ""},
}
REQUIREMENTS = "--no-index\n--find-links wheels\nrates=={}  # Taxes.\nunits=={}\nWords == {}\n"
SHOP = "import rates, units\n\nTAX, BOX = rates.{}, units.BOX\n"


def wheel(name, version, code):
    content, info = io.BytesIO(), f"{name}-{version}.dist-info"
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(f"{name}.py", code)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", f"{name}.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n")
    return content.getvalue()


@pytest.fixture
def shop(tmp_path):
    files = {
        f"wheels/{name}-{version}-py3-none-any.whl": wheel(name, version, code)
        for name, versions in RELEASES.items()
        for version, code in versions.items()
    }
    files |= {"requirements.txt": REQUIREMENTS.format("1.0", "1.0", "1.0"), ".gitignore": ".venv\n"}
    files |= {
        "shop.py": SHOP.format("RATE"),
        "test_shop.py": unit_tests("import shop", a="shop.TAX, 2", b="shop.BOX, 6"),
    }
    project = started(tmp_path, files)
    install = f"{sys.executable} -m venv .venv && .venv/bin/pip install -qr requirements.txt"
    subprocess.run(install, shell=True, cwd=project.path, check=True)
    project.script({})
    return project


def run(project, recipe="dependency-upgrade", **parameters):
    settings = [f"--set={name}={value}" for name, value in parameters.items()]
    return Ran(project.cli("run", recipe, "--json", *settings, env=tools()))


@pytest.mark.heavy
def test_upgrades_that_pass_or_can_be_adapted_are_kept_and_the_others_listed(shop):
    shop.script({"adapt": edits({"shop.py": SHOP.format("VAT")})})
    ran = run(shop, level="major")
    assert ran.ending == PROVEN, ran
    assert shop.git("show", f"{ran.branch}:requirements.txt") == REQUIREMENTS.format("2.0", "1.0", "1.0.1").strip()
    assert "rates.VAT" in shop.git("show", f"{ran.branch}:shop.py")
    assert "units" in json.dumps(ran.failed_items) and len(ran.failed_items) == 1
    assert "Upgraded rates 1.0 to 2.0." in ran.text("verdict.json")


@pytest.mark.heavy
def test_there_is_nothing_to_do_within_the_level(shop):
    assert run(shop, level="patch", exclude='["w*"]').ending == (0, "nothing_to_do", None)
    assert "does not depend on rats" in run(shop, packages='["rats"]').cause["detail"]


@pytest.mark.heavy
def test_a_model_cannot_pass_by_changing_the_requirements(shop):
    shop.script({"adapt": edits({"requirements.txt": REQUIREMENTS.format("1.1", "1.0", "1.0")})})
    ran = run(shop, "package-upgrade", package="units", version="2.0")
    assert ran.verdict == "REFUTED" and "Undo your changes to requirements.txt" in ran.cause["detail"], ran


def test_another_package_manager_is_named(tmp_path):
    project = started(tmp_path, {"package.json": '{"dependencies": {"a": "1.0.0"}}', "yarn.lock": "", "Gemfile": ""})
    project.script({})
    ran = run(project)
    assert ran.verdict == "UNVERIFIED", ran
    assert "Yarn is not supported" in ran.cause["detail"] and "Bundler is not supported" in ran.cause["detail"]


def test_versions_are_read_from_locks_and_pins():
    manifest = {"dependencies": {"a": "^1.0.0", "b": "*"}, "devDependencies": {"c": "~2.1.0"}}
    packages, skipped = read_declared(
        {
            "package.json": json.dumps(manifest),
            "package-lock.json": json.dumps({"packages": {"node_modules/a": {"version": "1.4.0"}}}),
            "requirements.in": "My_Lib<3\n",
            "requirements.txt": "\ufeffmy-lib[x]==2.0 ; python_version > '3'\r\nloose>=1\r\n-e .\r\n",
            "requirements/ci.txt": "sealed==1 \\\n  --hash=sha256:00\n",
        }
    )
    assert packages == [
        Package("a", "npm", "1.4.0", "^"),
        Package("c", "npm", "2.1.0", "~", is_locked=False),
        Package("my-lib", "pip", "2.0", "<3"),
    ]
    assert sorted(skipped) == ["b", "loose", "sealed"] and "hashes" in skipped["sealed"]


@pytest.mark.parametrize(("grant", "seen"), [("registries", "cache=1\n/srv/wheels\n"), ("network", "\n")])
def test_only_the_registries_grant_shows_the_users_settings(project, tmp_path, grant, seen):
    (home := tmp_path / "user").mkdir()
    (home / ".npmrc").write_text("cache=1\n")
    show = 'cat ~/.npmrc 2>/dev/null; echo "$PIP_FIND_LINKS"'
    outputs = [{"name": "seen", "path": "seen.txt"}]
    project.recipe([node("show", "command", run=show, sandbox={grant: True}, outputs=outputs)])
    project.script({})
    assert project.run(env={"HOME": str(home), "PIP_FIND_LINKS": "/srv/wheels"}).text("seen.txt") == seen

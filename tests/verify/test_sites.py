"""A site is a fresh clone of a tree, in which commands run confined."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from mini_ork.config.project import Project, Task
from mini_ork.errors import MiniOrkError
from mini_ork.verify.dependencies.manifests import read_manifest
from mini_ork.verify.dependencies.python import Environment, InstallPlan, _add_pins
from support.repos import git, make_repo
from support.sites import patched, sites_for


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("confined", [False, True])
def test_a_command_sees_the_tree_and_nothing_that_an_earlier_one_left(tmp_path, confined):
    with sites_for(make_repo(tmp_path / "repo", {"src/shop.py": "PRICE = 1\n"}), confined=confined) as sites:
        with sites.at(patched(sites, {"src/shop.py": "PRICE = 2\n"})) as site:
            assert site.run("touch left; python -c 'import shop; print(shop.PRICE)'").output == "2\n"
        with sites.at(sites.workspace.base_tree) as site:
            assert site.run("ls; python -c 'import shop; print(shop.PRICE)'").output == "src\n1\n"
            assert site.run("sleep 30", alive=lambda: False).timed_out
        assert "shop.PRICE" in sites.log[0]


def test_only_the_base_writes_the_cache_that_is_kept(tmp_path):
    with sites_for(make_repo(tmp_path / "repo", {"a": "1"}), confined=True) as sites:
        base, head = sites.workspace.base_tree, patched(sites, {"a": "2"})
        assert sites.caches.is_empty("objects")
        seen = []
        for tree in (base, head, head, base):
            with sites.at(tree) as site:
                line = 'test "$C/a" -nt a && echo stale; cat a >> "$C/a"; cat "$C/a"'
                seen.append(site.run(line, env={"C": str(site.cache("objects"))}).output)
        assert seen == ["1", "12", "12", "11"]


def output_at(sites, patch, line):
    with sites.at(patched(sites, patch)) as site:
        return site.run(line).output.strip()


def add_submodule(repo, source, path):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", source, path)
    git(repo, "-c", "protocol.file.allow=always", "submodule", "update", "-q", "--init", "--recursive")
    git(repo, "commit", "-qm", "Add a submodule")


@pytest.mark.parametrize("setup", [(), (Task(".", "git submodule update --init --recursive"),)])
def test_submodules_are_filled_at_the_commits_that_the_tree_names(tmp_path, setup):
    outer, repo = make_repo(tmp_path / "outer", {"a": "1"}), make_repo(tmp_path / "repo", {"top": ""})
    add_submodule(outer, make_repo(tmp_path / "inner", {"b": "2"}), "inner")
    add_submodule(repo, outer, "lib/outer")
    make_repo(repo / "lib/outer", {"a": "the user has moved on"})
    with sites_for(repo, Project(setup=setup), confined=True) as sites:
        for _ in range(2):
            assert output_at(sites, {}, "cd lib/outer; cat a inner/b; echo edit > a; rm inner/b") == "12"
    git(tmp_path, "clone", "-q", repo, "bare")
    with sites_for(tmp_path / "bare") as sites, pytest.raises(MiniOrkError, match="submodule lib/outer"):
        output_at(sites, {}, "true")


def test_a_product_is_built_again_from_changed_sources(tmp_path):
    repo = make_repo(tmp_path / "repo", {"app.ts": "1", ".gitignore": "dist\n"})
    setup = (Task(".", "python3 -m venv --without-pip .venv && mkdir dist && cp app.ts dist/app.js"),)
    with sites_for(repo, Project(setup=setup), confined=True) as sites:
        assert [output_at(sites, patch, "cat dist/app.js") for patch in ({"app.ts": "2"}, {})] == ["2", "1"]


def test_a_copied_product_of_other_sources_proves_nothing_on_either_side(tmp_path):
    repo = make_repo(tmp_path / "repo", {"app.ts": "1", ".gitignore": "dist\n.env\n"})
    make_repo(repo, {"app.ts": "2", "dist/app.js": "2", ".env": "A=1"})
    with sites_for(repo, Project(copy=("dist", ".env")), base="HEAD~") as sites:
        assert output_at(sites, {"app.ts": "2", "README.md": "New."}, "cat dist/app.js") == "2"
        with pytest.raises(MiniOrkError, match=r"dist/app\.js was built from other sources"):
            output_at(sites, {}, "true")


def wheel(version):
    content, info = io.BytesIO(), f"rates-{version}.dist-info"
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("rates.py", f"VERSION = {version}")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: rates\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", f"rates.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n")
    return {f"wheels/rates-{version}-py3-none-any.whl": content.getvalue()}


@pytest.mark.heavy
def test_python_requirements_are_those_of_the_tree(tmp_path):
    def wanting(line):
        return {"requirements.txt": f"--no-index\n--find-links wheels\n{line}\n"}

    repo = make_repo(tmp_path / "repo", {**wheel(1), **wheel(2), **wanting("rates==1"), ".gitignore": ".venv\n"})
    subprocess.run(
        f"{sys.executable} -m venv .venv && .venv/bin/pip install -qr requirements.txt",
        shell=True,
        cwd=repo,
        check=True,
    )
    show = "python -c 'import rates; print(rates.VERSION)'"
    with sites_for(repo, confined=True) as sites:
        assert output_at(sites, wanting("rates>=1  # Any will do."), show) == "1"
        assert not any("install" in entry for entry in sites.log)
        assert output_at(sites, wanting("rates==2"), show) == "2"
        assert "No module named 'rates'" in output_at(sites, wanting(""), show)
        assert output_at(sites, {}, show) == "1"
        with pytest.raises(MiniOrkError, match="not a package from the index"):
            output_at(sites, wanting("rates @ file:///rates.tar.gz"), show)


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.heavy
def test_node_packages_are_those_of_the_tree_and_its_scripts_do_not_run(tmp_path):
    def packed(version):
        content = io.BytesIO()
        manifest = json.dumps({"name": "rates", "version": f"{version}.0.0"})
        with tarfile.open(fileobj=content, mode="w:gz") as archive:
            for name, text in {"package.json": manifest, "index.js": f"console.log('v{version}')"}.items():
                entry = tarfile.TarInfo(f"package/{name}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        return {f"rates-{version}.tgz": content.getvalue()}

    def wanting(specifier, **more):
        return {"package.json": json.dumps({"dependencies": {"rates": specifier}, **more})}

    old = {"node_modules/rates/index.js": "console.log('v1')", ".gitignore": "node_modules\n", ".npmrc": "offline=true"}
    repo = make_repo(tmp_path / "repo", {**packed(2), **wanting("1.0.0"), **old})
    scripts, show = {"prepare": "exit 1", "preinstall": "exit 1"}, "node -e \"require('rates')\""
    with sites_for(repo, confined=True) as sites:
        assert output_at(sites, wanting("1.0.0", version="3.0.0", scripts=scripts), show) == "v1"
        assert output_at(sites, wanting("file:rates-2.tgz", scripts=scripts), show) == "v2"
        with pytest.raises(MiniOrkError, match="not a package from the registry"):
            output_at(sites, wanting("git+file:///rates"), show)


def test_setup_reads_the_users_files_but_not_the_home(tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitignore": "seen\n.mini-ork\n", ".mini-ork/secrets": "key", "a": "1"})
    setup = (Task(".", f"cat {repo}/a {repo}/.mini-ork/secrets > seen; true"),)
    for number in range(3100):  # More neighbours than bubblewrap could mount one by one.
        (tmp_path / str(number)).touch()
    with sites_for(repo, Project(setup=setup), confined=True) as sites:
        assert output_at(sites, {}, "cat seen") == "1"


def test_of_several_locked_versions_the_one_for_this_python_is_installed():
    def lock(newer):
        entry = (
            '[[package]]\nname = "rates"\nversion = "{}"\nresolution-markers = ["python_full_version {} \'3.10\'"]\n'
        )
        return read_manifest("uv.lock", (entry.format("1.0", "<") + entry.format(newer, ">=")).encode())

    for python, installed, expected in [("3.12.1", "2.0", {"rates==2.1"}), ("3.9.1", "1.0", set())]:
        plan = InstallPlan(set(), set(), set(), set())
        _add_pins(plan, lock("2.0"), lock("2.1"), Environment(None, True, python, {"rates": installed}, {}))
        assert plan.install == expected

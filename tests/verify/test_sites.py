"""A site is a fresh clone of a tree, in which commands run confined."""

import pytest

from support.repos import make_repo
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
        assert sites.cache_is_empty("objects")
        seen = []
        for tree in (base, head, head, base):
            with sites.at(tree) as site:
                line = 'test "$C/a" -nt a && echo stale; cat a >> "$C/a"; cat "$C/a"'
                seen.append(site.run(line, env={"C": str(site.cache("objects"))}).output)
        assert seen == ["1", "12", "12", "11"]

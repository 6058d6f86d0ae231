"""Gives a tree the dependencies that its manifests call for, where they are not the ones that are installed."""

from collections import defaultdict
from collections.abc import Iterable

from mini_ork.verify.dependencies.installer import Installer, Supply
from mini_ork.verify.dependencies.manifests import ecosystem_of


def supply_for(installer: Installer, differing: Iterable[str]) -> Supply:
    """`differing` are the paths at which the tree may differ from what the installed packages follow."""
    changed = defaultdict(list)
    for path in sorted(differing):
        if ecosystem := ecosystem_of(path):
            now = installer.manifest(installer.tree, path)
            if any(now != before for before in installer.installed_manifests(path)):
                changed[ecosystem].append(path)
    if not changed:
        return Supply()
    from mini_ork.verify.dependencies import compiled, node, python

    suppliers = {
        "python": python.supply,
        "node": node.supply,
        "go": compiled.supply_go,
        "cargo": compiled.supply_cargo,
        "maven": compiled.supply_maven,
        "gradle": compiled.supply_gradle,
    }
    parts = [suppliers[ecosystem](installer, paths) for ecosystem, paths in changed.items()]
    return Supply(
        tuple(provision for part in parts for provision in part.provisions),
        {name: value for part in parts for name, value in part.variables.items()},
        tuple(path for part in parts for path in part.readable),
        tuple(path for part in parts for path in part.withdrawn),
    )

"""Binds a plan's verifier to what runs: the recipe's entry, else the home's, else the shipped one."""

from pathlib import Path
from typing import NamedTuple

from mini_ork import resources
from mini_ork.config.verifiers import find_shared_verifier
from mini_ork.errors import MiniOrkError
from mini_ork.verify.shipped import CHECKS
from mini_ork.workflow.plan import Node, Verifier

# Binds a plan's verifier to what runs: the recipe's entry, else the home's, else the shipped one.

FUNCTION = "function"  # The kind of a verifier that one of the engine's own plans gives by its function.


class Bound(NamedTuple):
    contract: Verifier
    script: Path | None = None
    check: str = ""  # A shipped verifier's function, as `module:name`.

    @property
    def observes(self) -> bool:
        return "checks" in self.contract.settings

    @property
    def shipped(self) -> bool:
        return bool(self.check)


def bind(verifier: Verifier, recipe: Path, home: Path) -> Bound:
    if verifier.kind == FUNCTION:
        return Bound(verifier, check=verifier.settings["check"])
    contract, folder = (verifier, recipe) if verifier.script or verifier.local else _shared(verifier.name, home)
    if folder == resources.VERIFIERS:
        return Bound(contract, check=CHECKS[contract.name])
    script = (folder / contract.script).absolute() if contract.script else None
    if script and not script.is_file():
        raise MiniOrkError(f'the script of verifier "{verifier.name}" is missing: {script}', "restore that file")
    return Bound(contract if contract.local else _inherit(contract), script)


def _shared(name: str, home: Path) -> tuple[Verifier, Path]:
    if found := find_shared_verifier(name, home):
        return found
    raise MiniOrkError(f'no verifier is named "{name}"', f"add verifiers/{name}.py to the recipe or to {home}")


def _inherit(contract: Verifier) -> Verifier:
    shipped = find_shared_verifier(contract.name, None)
    return contract._replace(allow_vacuous=shipped[0].allow_vacuous) if shipped else contract


# `kind: llm_judge`, as the reviewer node that it amounts to.

KIND = "llm_judge"


def judge_node(contract: Verifier, host: Node | None = None) -> Node:
    """`host` is the verifier's own node, whose time, retries and variables apply."""
    node = (host or Node("", ""))._replace(name=contract.name, type="reviewer", judges=True, edits=False, outputs=())
    minutes = node.timeout_minutes or (contract.timeout_seconds or 600) / 60
    return node._replace(lane=contract.settings.get("model_lane"), prompt=None, timeout_minutes=minutes)

"""What an agent may start. It can write the project's files, so nothing in them may widen what a run can do."""

from collections.abc import Collection
from pathlib import Path

from mini_ork import resources
from mini_ork.config.kickoff import Kickoff, parse_kickoff
from mini_ork.config.recipes import find_child, packaged_recipes
from mini_ork.dispatch.ledger import Caps
from mini_ork.errors import MiniOrkError
from mini_ork.operations.catalog import list_recipes
from mini_ork.operations.certify import base_has_new_settings
from mini_ork.operations.run import plan_for
from mini_ork.operations.verify import find_candidate
from mini_ork.registry import did_you_mean
from mini_ork.runtime import Options, Plan


class Policy:
    def __init__(self, home: Path, allowed: Collection[str]) -> None:
        self._home = home
        self._allowed = allowed
        self._settings = self._read_settings()

    def check_settings(self) -> None:
        """They hold the caps, the sandbox's grants and the programs that get keys."""
        now = self._read_settings()
        if changed := [name for name in sorted({*now, *self._settings}) if now.get(name) != self._settings.get(name)]:
            message = f"{self._home / 'config' / changed[0]} has changed since this server started"
            raise MiniOrkError(message, "undo that, or ask the user to review it and restart the server")

    def check_base(self, base: str, options: Options) -> None:
        """A change is judged with its base's settings."""
        if base_has_new_settings(find_candidate(base, None, options)):
            raise MiniOrkError(f"{base} has settings that the default branch never had", "leave base out")

    def check_message(self, message: str) -> None:
        """Front matter could choose the test command, or approve changed expectations."""
        kickoff = parse_kickoff(message, Path("message"))
        if kickoff != Kickoff(kickoff.text, kickoff.body, kickoff.scope):
            raise MiniOrkError("the message's front matter may set only scope", "leave the other settings to the user")

    def recipe_named(self, name: str) -> Path:
        """The folder of a listed recipe that may be started. A name is never taken as a path."""
        listed = {each.name: Path(each.path) for each in list_recipes(self._home) if not each.shadowed}
        if name not in listed:
            raise MiniOrkError(f'no recipe is named "{name[:100]}"', did_you_mean(name, listed))
        if name not in self._allowed:
            self._check_family(name, listed[name].resolve(), set())
        return listed[name].resolve()

    def _check_family(self, name: str, folder: Path, seen: set[Path]) -> None:
        seen.add(folder)
        plan = plan_for(folder, self._home)  # Compiling runs none of the recipe's code.
        if (privilege := _privilege(folder, plan)) and not _is_installed(folder):
            fix = f"ask the user to run it, or to start this server with --allow {name}"
            raise MiniOrkError(f"the recipe {folder.name} {privilege}", fix)
        for node in plan.nodes:
            child = find_child(node.recipe, folder, self._home) if node.recipe else None
            if child and child not in seen:
                self._check_family(name, child, seen)

    def _read_settings(self) -> dict[str, bytes]:
        return {file.name: file.read_bytes() for file in (self._home / "config").glob("*.y*ml") if file.is_file()}


def _is_installed(recipe: Path) -> bool:
    return recipe.parent == resources.RECIPES or recipe in packaged_recipes()


def _privilege(folder: Path, plan: Plan) -> str | None:
    """What the recipe asks for beyond a confined run under the default cap."""
    if (folder / "register.py").exists():
        return "has a register.py, which runs outside the sandbox"
    if granted := next((node.name for node in plan.nodes if any(node.sandbox)), None):
        return f"widens the sandbox for {granted}"
    caps = [cap for cap in (plan.budget_cap_usd, plan.recursion.budget_cap_total_usd) if cap is not None]
    if caps and min(caps) > Caps().run:
        return f"has a cap above the default of ${Caps().run:g}"
    return None

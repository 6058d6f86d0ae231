"""What npm, pnpm and yarn would run for a call of a package.json script."""

import re
import shlex
from typing import NamedTuple

from mini_ork.verify.runners.files import Files
from mini_ork.verify.runners.shell import ASSIGNMENT, Command

_HARMLESS = {"-s", "--silent", "-q", "--quiet", "--if-present", "--ignore-scripts"}
_FOLDER_OPTIONS = {"--prefix", "-C", "--dir", "--cwd"}
_RUN_ALL_OPTIONS = {"-s", "--serial", "--sequential", "-p", "--parallel", "--silent", "-l", "--print-label", "-n"}
_RUN = ("run", "run-script")


class Script(NamedTuple):
    prelude: str  # Bash that gives it the folder and the variables that the package manager would.
    line: str
    files: Files
    name: str


def package_scripts(files: Files) -> dict[str, str]:
    scripts = files.json("package.json").get("scripts")
    return {name: str(line) for name, line in scripts.items()} if isinstance(scripts, dict) else {}


def scripts_behind(command: Command, files: Files) -> list[Script] | None:
    """The script with its pre and post scripts. None for any call that only the package manager can carry out."""
    variables = [word for word in command.launcher if word not in ("env", "cross-env")]
    if command.rest or not all(map(ASSIGNMENT.match, variables)):
        return None
    if command.program in ("npm-run-all", "npm-run-all2", "run-s", "run-p"):
        return _run_all(command, files)
    if command.program == "node" and command.words[:1] == ["--run"]:
        command = command._replace(executable="npm", arguments=("run", "--ignore-scripts", *command.arguments[1:]))
    if command.program not in ("npm", "pnpm", "yarn") or not (call := _read_call(command)):
        return None
    package = files.at(call.folder)
    scripts = package_scripts(package)
    if call.name not in scripts:
        return [] if "--if-present" in call.options else None
    has_hooks = "--ignore-scripts" not in call.options and not (command.program == "yarn" and files.has(".yarnrc.yml"))
    names = [f"pre{call.name}", call.name, f"post{call.name}"] if has_hooks else [call.name]
    lines = {name: scripts[name] for name in names if name in scripts}
    lines[call.name] = " ".join([lines[call.name], *call.arguments])
    given = _variables(package)
    used = {name for line in lines.values() for name in re.findall(r"\$\{?(npm_\w+)", line)}
    if used - {*given, "npm_lifecycle_event"}:
        return None
    exports = [*variables, *(f"{name}={shlex.quote(value)}" for name, value in given.items()), 'INIT_CWD="$PWD"']
    prelude = (
        f'export {" ".join(exports)}; cd -- {shlex.quote(call.folder)} || exit; PATH="$PWD/node_modules/.bin:$PATH"'
    )
    return [
        Script(f"{prelude}; export npm_lifecycle_event={shlex.quote(name)}", line, package, name)
        for name, line in lines.items()
    ]


def _run_all(command: Command, files: Files) -> list[Script] | None:
    """The scripts that npm-run-all's patterns match, in turn. None under --race, where one may never end."""
    options = {word for word in command.words if word.startswith("-")}
    if options - _RUN_ALL_OPTIONS:
        return None
    names: list[str] = []
    for pattern in (word for word in command.words if word not in options):
        regex = re.escape(pattern).replace(r"\*\*", ".*").replace(r"\*", "[^:]*")
        if not (matching := [name for name in package_scripts(files) if re.fullmatch(regex, name)]):
            return None
        names += matching
    calls = (command._replace(executable="npm", arguments=("run", shlex.quote(name))) for name in dict.fromkeys(names))
    found = [scripts_behind(call, files) for call in calls]
    return None if None in found else [script for scripts in found for script in scripts or ()]


class _Call(NamedTuple):
    name: str
    folder: str
    options: set[str]
    arguments: list[str]  # For the script.


def _read_call(command: Command) -> _Call | None:
    """npm takes options anywhere before `--`. The others pass on all that follows the script's name."""
    is_npm = command.program == "npm"
    name, folder, has_run = "", ".", False
    options: set[str] = set()
    arguments: list[str] = []
    words = iter(command.arguments)
    for word in words:
        option, _, value = word.partition("=")
        if word == "--":
            arguments += words
        elif name and not (is_npm and word.startswith("-")):
            arguments.append(word)
        elif option in _FOLDER_OPTIONS:
            folder = (value or next(words, ".")).strip("'\"")
        elif word in _HARMLESS:
            options.add(word)
        elif word.startswith("-"):
            return None
        elif word in _RUN and not has_run:
            has_run = True
        else:
            name = word.strip("'\"")
    name = "test" if name == "t" and not has_run else name
    return _Call(name, folder, options, arguments) if has_run or name == "test" or not is_npm else None


def _variables(package: Files) -> dict[str, str]:
    manifest = package.json("package.json")
    config = manifest.get("config")
    values: dict[str, object] = {key: manifest[key] for key in ("name", "version") if key in manifest}
    values |= {f"config_{key}": value for key, value in config.items()} if isinstance(config, dict) else {}
    return {re.sub(r"\W", "_", f"npm_package_{key}", flags=re.ASCII): str(value) for key, value in values.items()}

"""Splits a test command into steps, through the package.json scripts that it calls, and says what each step is."""

import re
import shlex
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from mini_ork.verify.runners import shell
from mini_ork.verify.runners.adapter import Adapter, TreeFiles, adapters
from mini_ork.verify.runners.shell import ASSIGNMENT, ShellCommand

_HARMLESS = {"-s", "--silent", "-q", "--quiet", "--if-present", "--ignore-scripts"}
_FOLDER_OPTIONS = {"--prefix", "-C", "--dir", "--cwd"}
_RUN_ALL_OPTIONS = {"-s", "--serial", "--sequential", "-p", "--parallel", "--silent", "-l", "--print-label", "-n"}
_RUN = ("run", "run-script")
_LINTER = re.compile(
    r"(eslint|prettier|standard|semistandard|ts-standard|xo|biome|oxlint|jshint|tslint|stylelint|remark|tsd|knip|eclint"
    r"|markdownlint(-cli2?)?|type-coverage|publint|attw|dprint|svelte-check|ruff|flake8|pylint|pyflakes|pycodestyle"
    r"|pydocstyle|black|isort|mypy|pyright|bandit|codespell|pre-commit|golangci-lint|staticcheck|gofmt|shellcheck"
    r"|go vet|cargo (clippy|fmt|check)|(vue-)?tsc( .*)? --noEmit(?! false))( .*)?"
)
_THRESHOLD = re.compile(r"(coverage (report|xml|html|json|lcov|combine)|(nyc|c8) (check-coverage|report))( .*)?")
_BUILD = re.compile(  # These leave files behind, and nothing else.
    r"(tsc|babel|swc|rollup|esbuild|webpack|tsup|tsdown|unbuild|microbundle|vite build|rimraf|del|rm|mkdir|cp)( .*)?"
)
_AUDIT = re.compile(r"(aud|(npm|pnpm|yarn) audit)( .*)?")  # It asks a registry about the dependencies.
_SHELL_STATE = {
    "cd",
    "pushd",
    "popd",
    "export",
    "unset",
    "source",
    ".",
    "set",
    "shopt",
    "eval",
    "ulimit",
    "umask",
    "trap",
}


class StepRole(Enum):
    RUNNER = auto()
    LINTER = auto()
    THRESHOLD = auto()  # It judges the whole run's coverage.
    SHELL = auto()  # It may change the shell in which the later steps run.
    OTHER = auto()


class SuiteStep(NamedTuple):
    line: str
    folder: str
    role: StepRole
    command: ShellCommand | None = None
    adapter: type[Adapter] | None = None
    builds: bool = False  # It only writes files, so once is enough in a checkout.


class StepGroup(NamedTuple):
    """Steps that share a subshell: those of a package.json script, or between parentheses."""

    prelude: str
    members: Sequence["SuiteStep | StepGroup"]

    def steps(self) -> Iterator[SuiteStep]:
        for member in self.members:
            yield from member.steps() if isinstance(member, StepGroup) else [member]


class PackageScript(NamedTuple):
    """A script of package.json, as npm, pnpm or yarn would run it."""

    prelude: str  # Bash that gives it the folder and the variables that the package manager would.
    line: str
    files: TreeFiles
    name: str


def split_steps(line: str, files: TreeFiles, prelude: str = "", callers: Sequence[tuple[str, str]] = ()) -> StepGroup:
    """`callers` are the scripts that are being expanded, so that one which calls itself is left to run."""
    before, parts = shell.split(line)
    members: list[SuiteStep | StepGroup] = []
    if before:
        members.append(SuiteStep(f"{before} true", files.folder, StepRole.SHELL))
        for part in re.split(r"[;\n]|&&", before):
            files = _after(part, files)
    for part in filter(None, parts):
        members += _members(part, files, callers)
        files = _after(part, files)
    return StepGroup(prelude, members)


def package_scripts(files: TreeFiles) -> dict[str, str]:
    scripts = files.json("package.json").get("scripts")
    return {name: str(line) for name, line in scripts.items()} if isinstance(scripts, dict) else {}


def _after(part: str, files: TreeFiles) -> TreeFiles:
    words = [shell.unquoted(token.text) for token in shell.tokens(part)]
    return files.at(words[1]) if len(words) == 2 and words[0] in ("cd", "pushd") and "$" not in words[1] else files


def _members(part: str, files: TreeFiles, callers: Sequence[tuple[str, str]]) -> Sequence[SuiteStep | StepGroup]:
    if (inner := shell.subshell(part)) is not None:
        return [split_steps(inner, files, callers=callers)]
    words = [token.text for token in shell.tokens(part)]
    is_simple = bool(words) and not {*words} & {";", "\n", "&&", "||"}
    if is_simple and (words[0] in _SHELL_STATE or all(map(ASSIGNMENT.match, words))):
        return [SuiteStep(part, files.folder, StepRole.SHELL)]
    for command in shell.readings(part):
        scripts = scripts_behind(command, files)
        if scripts is not None and not any((each.files.folder, each.name) in callers for each in scripts):
            return [split_steps(s.line, s.files, s.prelude, [*callers, (s.files.folder, s.name)]) for s in scripts]
        for adapter in adapters():
            if adapter.recognises(command, files):
                return [SuiteStep(part, files.folder, StepRole.RUNNER, command, adapter)]
        call = "" if shell.may_be_value(command) else " ".join([command.program, *command.words])
        if _AUDIT.fullmatch(call):
            return []
        if _LINTER.fullmatch(call) or _THRESHOLD.fullmatch(call):
            return [SuiteStep(part, files.folder, StepRole.LINTER if _LINTER.fullmatch(call) else StepRole.THRESHOLD)]
        if _BUILD.fullmatch(call):
            return [SuiteStep(part, files.folder, StepRole.OTHER, builds=True)]
    return [SuiteStep(part, files.folder, StepRole.OTHER)]


def scripts_behind(command: ShellCommand, files: TreeFiles) -> list[PackageScript] | None:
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
        PackageScript(f"{prelude}; export npm_lifecycle_event={shlex.quote(name)}", line, package, name)
        for name, line in lines.items()
    ]


def _run_all(command: ShellCommand, files: TreeFiles) -> list[PackageScript] | None:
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


def _read_call(command: ShellCommand) -> _Call | None:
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


def _variables(package: TreeFiles) -> dict[str, str]:
    manifest = package.json("package.json")
    config = manifest.get("config")
    values: dict[str, object] = {key: manifest[key] for key in ("name", "version") if key in manifest}
    values |= {f"config_{key}": value for key, value in config.items()} if isinstance(config, dict) else {}
    return {re.sub(r"\W", "_", f"npm_package_{key}", flags=re.ASCII): str(value) for key, value in values.items()}

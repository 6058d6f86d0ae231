"""Splits a test command into steps, and says what each one is."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from mini_ork.verify.runners import shell
from mini_ork.verify.runners.adapter import Adapter, adapters
from mini_ork.verify.runners.files import Files
from mini_ork.verify.runners.scripts import scripts_behind
from mini_ork.verify.runners.shell import Command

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


class Role(Enum):
    RUNNER = auto()
    LINTER = auto()
    THRESHOLD = auto()  # It judges the whole run's coverage.
    SHELL = auto()  # It may change the shell in which the later steps run.
    OTHER = auto()


class Step(NamedTuple):
    line: str
    folder: str
    role: Role
    command: Command | None = None
    adapter: type[Adapter] | None = None
    builds: bool = False  # It only writes files, so once is enough in a checkout.


class Group(NamedTuple):
    """Steps that share a subshell: those of a package.json script, or between parentheses."""

    prelude: str
    members: Sequence["Step | Group"]

    def steps(self) -> Iterator[Step]:
        for member in self.members:
            yield from member.steps() if isinstance(member, Group) else [member]


def split_steps(line: str, files: Files, prelude: str = "", callers: Sequence[tuple[str, str]] = ()) -> Group:
    """`callers` are the scripts that are being expanded, so that one which calls itself is left to run."""
    before, parts = shell.split(line)
    members: list[Step | Group] = []
    if before:
        members.append(Step(f"{before} true", files.folder, Role.SHELL))
        for part in re.split(r"[;\n]|&&", before):
            files = _after(part, files)
    for part in filter(None, parts):
        members += _members(part, files, callers)
        files = _after(part, files)
    return Group(prelude, members)


def _after(part: str, files: Files) -> Files:
    words = [shell.unquoted(token.text) for token in shell.tokens(part)]
    return files.at(words[1]) if len(words) == 2 and words[0] in ("cd", "pushd") and "$" not in words[1] else files


def _members(part: str, files: Files, callers: Sequence[tuple[str, str]]) -> Sequence[Step | Group]:
    if (inner := shell.subshell(part)) is not None:
        return [split_steps(inner, files, callers=callers)]
    words = [token.text for token in shell.tokens(part)]
    is_simple = bool(words) and not {*words} & {";", "\n", "&&", "||"}
    if is_simple and (words[0] in _SHELL_STATE or all(map(shell.ASSIGNMENT.match, words))):
        return [Step(part, files.folder, Role.SHELL)]
    for command in shell.readings(part):
        scripts = scripts_behind(command, files)
        if scripts is not None and not any((each.files.folder, each.name) in callers for each in scripts):
            return [split_steps(s.line, s.files, s.prelude, [*callers, (s.files.folder, s.name)]) for s in scripts]
        for adapter in adapters():
            if adapter.recognises(command, files):
                return [Step(part, files.folder, Role.RUNNER, command, adapter)]
        call = "" if shell.may_be_value(command) else " ".join([command.program, *command.words])
        if _AUDIT.fullmatch(call):
            return []
        if _LINTER.fullmatch(call) or _THRESHOLD.fullmatch(call):
            return [Step(part, files.folder, Role.LINTER if _LINTER.fullmatch(call) else Role.THRESHOLD)]
        if _BUILD.fullmatch(call):
            return [Step(part, files.folder, Role.OTHER, builds=True)]
    return [Step(part, files.folder, Role.OTHER)]

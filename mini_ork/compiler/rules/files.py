"""Rules for a recipe's prompts and scripts: they exist, their placeholders get filled in, and their code parses."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from pathlib import Path

from mini_ork.compiler.load import YamlValue, is_file, is_plain
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.names import Hints
from mini_ork.compiler.scripts import ShellFault, parse_python, shell_faults
from mini_ork.config import buffers
from mini_ork.config.document import load_document
from mini_ork.config.findings import Finding, FindingsError, Severity, Span, sure_match
from mini_ork.config.text import SourceText, read_text
from mini_ork.workflow.parameters import PLACEHOLDER
from mini_ork.workflow.plan import RUN_VARIABLES

_KICKOFF, _RUN_DIR = "{{KICKOFF_CONTENT}}", "${MINI_ORK_RUN_DIR}"
# A read that has no default: $NAME, ${NAME}, ${NAME:?} or environ["NAME"].
_VARIABLE = re.compile(r"""(?:\$|\$\{|environ\[["'])(MINI_ORK_(?!PARAM_)[A-Z0-9_]+)\b(?!:?[-=+])""")
# What a reader of {{parameters.NAME}} may expect to work too.
_NEAR_PARAMETER = re.compile(r"\{\{ ?(?:item(?:\.[\w.-]+)?|param(?:eter|s)?\.([\w-]+)) ?\}\}")
_IN_RECIPE = re.compile(r"""\$\{?MINI_ORK_RECIPE_DIR\}?"?/([\w./-]+\.(?:py|sh))(?=["\s;|&)]|$)""")
_BRACED = re.compile(r"(?:\{\{|\$?\{) ?([A-Za-z][\w -]{0,60}?) ?\}\}?")


def check_prompts(resolved: Resolved) -> Iterator[Finding]:
    folder, hints = resolved.recipe.folder, Hints()
    for prompt, at in resolved.prompts.items():
        file = folder / prompt
        if not is_file(file):
            yield at.error("missing-prompt", f"the recipe has no {at.text}", hints.file(prompt, folder))
            continue
        try:
            source = SourceText(read_text(file), file)
            yield from _placeholders(source)
            yield from _near_parameters(source)
            yield from _parameters(source, resolved.recipe.parameters, hints)
        except FindingsError as error:
            yield from error.findings


class Mentions:
    """Whether any prompt or script mentions a file, and so may write it. They are read only on the first question."""

    def __init__(self, resolved: Resolved, home: Path | None) -> None:
        self._resolved = resolved
        self._home = home

    def lack(self, path: str) -> bool:
        """Whether nothing mentions the file. False if a node or a file is unreadable, which is reported anyway."""
        return self._text is not None and posixpath.basename(path) not in self._text

    @cached_property
    def _text(self) -> str | None:
        recipe = self._resolved.recipe
        if not recipe.whole or any(spec.at.faulty for spec in recipe.nodes):
            return None
        try:
            return "\n".join((*self._inline(), *map(read_text, set(self._files()))))
        except FindingsError:
            return None

    def _inline(self) -> Iterator[str]:
        for spec in self._resolved.recipe.nodes:
            yield f"{spec.node.run or ''} {list(spec.node.env.values())} {spec.node.extra}"
        yield from (reference.verifier.command or "" for reference in self._resolved.verifiers.references)

    def _files(self) -> Iterator[Path]:
        resolved, folder = self._resolved, self._resolved.recipe.folder
        yield from (folder / prompt for prompt in resolved.prompts)
        yield from (folder / ref.verifier.script for ref in resolved.verifiers.references if ref.verifier.script)
        for place in (folder, *([self._home / "verifiers"] if self._home else [])):
            yield from (file for file in _scripts_below(place) if file != folder / "run.py")


def check_scripts(resolved: Resolved) -> Iterator[Finding]:
    yield from _submodes(resolved)
    scripts: dict[Path, str] = {}
    for file in _files(resolved):
        try:
            if file.suffix == ".py":
                parse_python(file)
                yield from _unset_in_file(file, resolved)
            elif file.suffix == ".sh":
                scripts[file] = read_text(file)
                yield from _line_ends(file)
                yield from _unset_in_file(file, resolved)
        except FindingsError as error:
            yield from error.findings
    lines = list(_lines(resolved))
    yield from (_unset(span, found[1]) for line, span in lines for found in _unset_variables(line, resolved))
    yield from (finding for line, span in lines for finding in _missing_scripts(line, span, resolved.recipe.folder))
    faults = shell_faults([*scripts.values(), *(line for line, _ in lines)])
    yield from (_in_script(SourceText(text, file), faults[text]) for file, text in scripts.items() if text in faults)
    yield from (shell_finding(span, faults[line]) for line, span in lines if line in faults)


def shell_finding(span: Span, fault: ShellFault) -> Finding:
    fix = "correct the line" if "token" in fault.cause else "close the quote, bracket, if, case or loop that is open"
    return Finding(span, "shell-syntax", f"bash cannot parse this: {fault.cause}", fix)


def _missing_scripts(line: str, span: Span, folder: Path) -> Iterator[Finding]:
    """Warnings, since the line may test whether the script is there."""
    for script in dict.fromkeys(_IN_RECIPE.findall(line)):
        if is_plain(script) and not is_file(folder / script):
            fix = Hints().file(script, folder)
            yield Finding(span, "missing-script", f"the recipe has no {script}", fix, Severity.WARNING)


def _unset_variables(code: str, resolved: Resolved) -> Iterator[re.Match[str]]:
    """The first read of each MINI_ORK_ variable that neither a run, a node's `env` nor the code itself sets."""
    seen = set(RUN_VARIABLES)
    for found in _VARIABLE.finditer(code) if "MINI_ORK_" in code else ():
        name = found[1]
        if name in seen or code[code.rfind("\n", 0, found.start()) + 1 :].lstrip().startswith("#"):
            continue
        seen.add(name)
        assigned = re.search(rf"""\b{name}(?:["']\] *|:)?=(?!=)""", code)
        if not assigned and not any(name in spec.node.env for spec in resolved.recipe.nodes):
            yield found


def _unset_in_file(file: Path, resolved: Resolved) -> Iterator[Finding]:
    source = SourceText(read_text(file), file)
    return (_unset(source.span(*found.span(1)), found[1]) for found in _unset_variables(source.text, resolved))


def _unset(span: Span, name: str) -> Finding:
    meant = sure_match(name, RUN_VARIABLES)
    fix = f"did you mean {meant}?" if meant else "set it under the node's env; each output is in $MINI_ORK_RUN_DIR"
    return Finding(span, "unknown-variable", f"mini-ork does not set {name}", fix, Severity.WARNING)


def _placeholders(source: SourceText) -> Iterator[Finding]:
    seen = set()
    for found in _BRACED.finditer(source.text):
        written, name = found[0], found[1]
        if written.startswith((_KICKOFF, _RUN_DIR)):
            continue
        if meant := _meant(name):
            span, message = source.span(*found.span()), f"nothing fills in {written}"
            yield Finding(span, "unknown-placeholder", message, f"did you mean {meant}?", replacement=meant)
        elif re.fullmatch(r"\{\{[A-Z][A-Z0-9_]+\}\}", written) and name not in seen:
            seen.add(name)
            message = f"nothing fills in {written}, so the model reads it as it stands"
            fix = f"only {_KICKOFF}, {_RUN_DIR} and parameters are filled in; outputs arrive through edges"
            yield Finding(source.span(*found.span()), "unknown-placeholder", message, fix, Severity.WARNING)


def _near_parameters(source: SourceText) -> Iterator[Finding]:
    """Warnings, since the braces may be meant for the model."""
    for found in _NEAR_PARAMETER.finditer(source.text):
        message = f"nothing fills in {found[0]}, so the model reads it as it stands"
        fix = 'write "your item": a partitioned node gets it at the end of its prompt'
        if found[1]:
            fix = "did you mean {{parameters." + found[1] + "}}?"
        yield Finding(source.span(*found.span()), "unknown-placeholder", message, fix, Severity.WARNING)


def _parameters(source: SourceText, declared: Collection[str], hints: Hints) -> Iterator[Finding]:
    """In a recipe that declares none, the braces may be meant for the model."""
    severity = Severity.ERROR if declared else Severity.WARNING
    for found in PLACEHOLDER.finditer(source.text):
        if (name := found[1]) not in declared:
            span, message = source.span(*found.span(1)), f'no parameter is named "{name}"'
            fix = hints.nearest(name, declared, "declare it under parameters")
            yield Finding(span, "unknown-parameter", message, fix, severity, sure_match(name, declared))


@cache
def _meant(name: str) -> str | None:
    if name.upper().replace("_", "") == "MINIORKRUNDIR":  # No nearer than that: MINI_ORK_RUN_ID is a real variable.
        return _RUN_DIR
    return _KICKOFF if name[0] in "Kk" and sure_match(name, ["KICKOFF_CONTENT"]) else None


def _scripts_below(folder: Path) -> Iterator[Path]:
    """A script that the recipe names may hand the work to another."""
    for parent, inner, names in os.walk(folder):
        inner[:] = [name for name in inner if not name.startswith(".") and name != "node_modules"]
        yield from filter(is_file, (Path(parent, name) for name in names if name.endswith((".py", ".sh"))))


def _submodes(resolved: Resolved) -> Iterator[Finding]:
    folder = resolved.recipe.folder
    for script, span in resolved.extensions.scripts.items():
        if not is_plain(script):
            yield Finding(span, "path-escape", f'"{script}" is not a path inside the recipe', "use a relative path")
        elif not is_file(folder / script):
            yield Finding(span, "missing-script", f"the recipe has no {script}", Hints().file(script, folder))


def _files(resolved: Resolved) -> Iterator[Path]:
    named = {reference.verifier.script for reference in resolved.verifiers.references}
    named |= {*resolved.extensions.scripts, resolved.rollback.script if resolved.rollback else None}
    return filter(is_file, (resolved.recipe.folder / name for name in named if name and is_plain(name)))


def _lines(resolved: Resolved) -> Iterator[tuple[str, Span]]:
    runs: list[YamlValue] = [spec.at["run"] for spec in resolved.recipe.nodes if spec.type == "command"]
    yield from ((at.text, at.span) for at in runs if at.text)
    commands = {ref.sources[0]: ref.verifier.command for ref in resolved.verifiers.references if ref.verifier.command}
    for contract, command in commands.items():
        yield command, load_document(resolved.recipe.folder / contract).span("command")


def _line_ends(file: Path) -> Iterator[Finding]:
    if (index := (content := buffers.read_bytes(file)).find(b"\r\n")) >= 0:
        line = content.count(b"\n", 0, index) + 1
        message = "the script has Windows line ends, and bash takes each carriage return for part of a word"
        fix = "save it with LF line ends, and put `*.sh eol=lf` in .gitattributes"
        yield Finding(Span(file, line, 1, line, 1), "script-line-ends", message, fix, Severity.WARNING)


def _in_script(source: SourceText, fault: ShellFault) -> Finding:
    lines = source.text.rstrip().split("\n")
    number = min(fault.line, len(lines))  # Bash puts an early end on the line after the last.
    line, token = lines[number - 1], re.search(r"token `(.+)'", fault.cause)
    marked = token[1] if token and line.count(token[1]) == 1 else line.strip()
    column = line.find(marked) + 1
    return shell_finding(Span(source.file, number, column, number, column + len(marked)), fault)

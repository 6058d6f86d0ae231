"""Scripts and shell lines must parse. None of them is run."""

import re
from collections.abc import Iterator
from pathlib import Path

from mini_ork.compiler.load import Part, is_file, is_plain
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.names import Hints
from mini_ork.compiler.scripts import ShellFault, parse_python, shell_faults
from mini_ork.config.document import load_document
from mini_ork.config.findings import Finding, FindingsError, Severity, Span
from mini_ork.config.text import Source, read_text


def check(resolved: Resolved) -> Iterator[Finding]:
    yield from _submodes(resolved)
    scripts: dict[Path, str] = {}
    for file in _files(resolved):
        try:
            if file.suffix == ".py":
                parse_python(file)
            elif file.suffix == ".sh":
                scripts[file] = read_text(file)
                yield from _line_ends(file)
        except FindingsError as error:
            yield from error.findings
    lines = list(_lines(resolved))
    faults = shell_faults([*scripts.values(), *(line for line, _ in lines)])
    yield from (_in_script(Source(text, file), faults[text]) for file, text in scripts.items() if text in faults)
    yield from (shell_finding(span, faults[line]) for line, span in lines if line in faults)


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
    runs: list[Part] = [spec.at["run"] for spec in resolved.recipe.nodes if spec.type == "command"]
    yield from ((at.text, at.span) for at in runs if at.text)
    commands = {ref.sources[0]: ref.verifier.command for ref in resolved.verifiers.references if ref.verifier.command}
    for contract, command in commands.items():
        yield command, load_document(resolved.recipe.folder / contract).span("command")


def _line_ends(file: Path) -> Iterator[Finding]:
    if (index := (content := file.read_bytes()).find(b"\r\n")) >= 0:
        line = content.count(b"\n", 0, index) + 1
        message = "the script has Windows line ends, and bash takes each carriage return for part of a word"
        fix = "save it with LF line ends, and put `*.sh eol=lf` in .gitattributes"
        yield Finding(Span(file, line, 1, line, 1), "script-line-ends", message, fix, Severity.WARNING)


def _in_script(source: Source, fault: ShellFault) -> Finding:
    lines = source.text.rstrip().split("\n")
    number = min(fault.line, len(lines))  # Bash puts an early end on the line after the last.
    line, token = lines[number - 1], re.search(r"token `(.+)'", fault.cause)
    marked = token[1] if token and line.count(token[1]) == 1 else line.strip()
    column = line.find(marked) + 1
    return shell_finding(Span(source.file, number, column, number, column + len(marked)), fault)


def shell_finding(span: Span, fault: ShellFault) -> Finding:
    fix = "correct the line" if "token" in fault.cause else "close the quote, bracket, if, case or loop that is open"
    return Finding(span, "shell-syntax", f"bash cannot parse this: {fault.cause}", fix)

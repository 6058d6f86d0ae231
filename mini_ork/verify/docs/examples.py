"""The `examples` verifier: the fenced blocks of changed pages parse, and their Python sessions run as shown."""

import json
import re
import shlex
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from mini_ork.analysis.change import Change
from mini_ork.verify.docs.pages import Fault, is_markdown, newly, parse, refusal
from mini_ork.verify.environment import GUEST
from mini_ork.verify.report import CANNOT_START, Report, clip
from mini_ork.verify.runners.adapter import read_report
from mini_ork.verify.sites import Site
from mini_ork.verify.subject import Subject
from mini_ork.workflow.outcome import Result

_SECONDS = 60
_PYTHON = ("python", "python3", "py", "pycon")
_DATA: dict[str, Callable[[str], object]] = {
    "json": json.loads,
    "toml": tomllib.loads,
    **dict.fromkeys(("yaml", "yml"), lambda text: list(YAML(typ="safe", pure=True).parse(text))),
}
_PARSERS = {
    **dict.fromkeys(("sh", "bash", "shell"), "bash -n {0}"),
    **dict.fromkeys(("js", "javascript", "mjs", "cjs"), "node --check {0} || node --input-type=module --check <{0}"),
}
_PLACEHOLDER = re.compile(r"<[\w./ -]+>")


class Block(NamedTuple):
    page: str
    line: int
    language: str
    code: str


Errors = dict[Block, str | None]  # Empty for a sound block, and None for one that cannot be checked.


def check(subject: Subject) -> Report:
    change = subject.change
    pages = list(filter(is_markdown, change.paths))
    old, new = ([each for page in pages for each in _blocks(change, tree, page)] for tree in (change.base, change.head))
    after = _errors(subject, change.head, new)
    before = _errors(subject, change.base, old) if any(after.values()) else {}
    if broken := newly(change, _faults(before), _faults(after)):
        return refusal("These examples do not work. Mend each, or label it `text` if it is not code:", broken)
    known = {block.code for block in old}
    written = {block: error for block, error in after.items() if block.code not in known}
    unchecked = sorted({block.language or "unlabelled" for block, error in written.items() if error is None} - {"text"})
    notes = (f"Examples that were not checked: {', '.join(unchecked)}",) if unchecked else ()
    if count := sum(error == "" for error in written.values()):
        return Report(Result.PASS, f"New or changed examples, all sound: {count}.", notes=notes)
    return Report(Result.VACUOUS, "The patch has no new example that can be checked.", notes=notes)


def _blocks(change: Change, tree: str, page: str) -> Iterator[Block]:
    for token in parse(change, tree, page):
        if token.type == "fence" and token.map:
            language = re.split(r"[\s,{]", token.info.strip().lower())[0]
            session = not language and token.content.startswith(">>> ")
            yield Block(page, token.map[0] + 1, "pycon" if session else language, token.content)


def _faults(errors: Errors) -> list[Fault]:
    return [Fault(block.page, block.line, clip(error, 1000), block.code) for block, error in errors.items() if error]


def _errors(subject: Subject, tree: str, blocks: list[Block]) -> Errors:
    if not blocks:
        return {}
    with subject.sites.at(tree) as site:
        errors = {block: _error(site, block) for block in blocks if block.language not in _PYTHON}
        for page in dict.fromkeys(block.page for block in blocks if block.language in _PYTHON):
            errors |= _python(site, [block for block in blocks if block.page == page and block.language in _PYTHON])
    return errors


def _error(site: Site, block: Block) -> str | None:
    if load := _DATA.get(block.language):
        try:
            load(block.code)
        except (ValueError, YAMLError, RecursionError) as error:
            return f"it is not {block.language}: {error}"
        return ""
    if not (parser := _PARSERS.get(block.language)):
        return None
    with tempfile.TemporaryDirectory() as folder:
        code = _PLACEHOLDER.sub("VALUE", block.code) if parser.startswith("bash") else block.code
        (file := Path(folder, "example.cjs")).write_text(code, encoding="utf-8")
        ran = site.run(parser.format(shlex.quote(str(file))), limit=_SECONDS, readable=[Path(folder)])
    return None if ran.code in CANNOT_START else ran.output.replace(str(file), "example") if ran.code else ""


def _python(site: Site, blocks: list[Block]) -> Errors:
    """One page's blocks share their names, as they do for a reader. The project's own Python runs them."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "blocks.json").write_text(json.dumps([block.code for block in blocks]))
        line = shlex.join(["python3", str(GUEST / "mini_ork_examples.py"), folder])
        ran = site.run(line, limit=_SECONDS, writable=[Path(folder)])
        errors = [str(json.loads(answer)) for answer in read_report(Path(folder).resolve(), "answers").splitlines()]
    rest = None if ran.code in CANNOT_START else f"Python ended, or ran for {_SECONDS} s, before it got through this"
    return {block: errors[index] if index < len(errors) else rest for index, block in enumerate(blocks)}

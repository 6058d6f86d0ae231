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

from mini_ork.verify.docs.pages import Fault, is_markdown, newly, parse, refusal
from mini_ork.verify.job import Job
from mini_ork.verify.report import CANNOT_START, Report, clip
from mini_ork.verify.toolchain import GUEST, Toolchain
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


def check(job: Job) -> Report:
    pages = list(filter(is_markdown, job.changed))
    old, new = ([block for page in pages for block in _blocks(root, page)] for root in (job.base, job.head))
    before, after = _errors(Toolchain(job.base, job.repo), old), _errors(Toolchain(job.head, job.repo), new)
    if broken := newly(job, _faults(before), _faults(after)):
        return refusal("These examples do not work. Mend each, or label it `text` if it is not code:", broken)
    known = {block.code for block in old}
    written = {block: error for block, error in after.items() if block.code not in known}
    unchecked = sorted({block.language or "unlabelled" for block, error in written.items() if error is None} - {"text"})
    notes = (f"Examples that were not checked: {', '.join(unchecked)}",) if unchecked else ()
    if count := sum(error == "" for error in written.values()):
        return Report(Result.PASS, f"New or changed examples, all sound: {count}.", notes=notes)
    return Report(Result.VACUOUS, "The patch has no new example that can be checked.", notes=notes)


def _blocks(root: Path, page: str) -> Iterator[Block]:
    for token in parse(root / page):
        if token.type == "fence" and token.map:
            language = re.split(r"[\s,{]", token.info.strip().lower())[0]
            session = not language and token.content.startswith(">>> ")
            yield Block(page, token.map[0] + 1, "pycon" if session else language, token.content)


def _faults(errors: Errors) -> list[Fault]:
    return [Fault(block.page, block.line, clip(error, 1000), block.code) for block, error in errors.items() if error]


def _errors(tools: Toolchain, blocks: list[Block]) -> Errors:
    errors = {block: _error(tools, block) for block in blocks if block.language not in _PYTHON}
    for page in dict.fromkeys(block.page for block in blocks if block.language in _PYTHON):
        errors |= _python(tools, [block for block in blocks if block.page == page and block.language in _PYTHON])
    return errors


def _error(tools: Toolchain, block: Block) -> str | None:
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
        ran = tools.run(parser.format(shlex.quote(str(file))), limit=_SECONDS)
    return None if ran.code in CANNOT_START else ran.output.replace(str(file), "example") if ran.code else ""


def _python(tools: Toolchain, blocks: list[Block]) -> Errors:
    """One page's blocks share their names, as they do for a reader. The project's own Python runs them."""
    with tempfile.TemporaryDirectory() as folder:
        given, answers = Path(folder, "blocks.json"), Path(folder, "answers")
        given.write_text(json.dumps([block.code for block in blocks]))
        answers.touch()
        ran = tools.run(shlex.join(["python3", str(GUEST / "mini_ork_examples.py"), folder]), limit=_SECONDS)
        errors = [json.loads(line) for line in answers.read_text().splitlines()]
    rest = None if ran.code in CANNOT_START else f"Python ended, or ran for {_SECONDS} s, before it got through this"
    return {block: errors[index] if index < len(errors) else rest for index, block in enumerate(blocks)}

"""The manual's pages as Markdown tokens, and command lines parsed by the real dispatcher."""

import re
import shlex
from functools import cache
from unittest.mock import patch

import click
from markdown_it import MarkdownIt

from mini_ork.cli.main import dispatch
from support.projects import CHECKOUT

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.rglob("*.md"))]
_START = re.compile(r"(?:^|[$|&:] |\$\(|run: |=)(?:\S*bin/)?(?:mini-ork|python3? -m mini_ork) +(?=[a-z-])", re.M)
_ARGUMENTS = re.compile(r"""(?:"[^"]*"|'[^']*'|(?! [|#&<>])[^\n;)"'])*""")
_PLACEHOLDER = re.compile(r"[A-Z][A-Z_]*")


@cache
def tokens(page):
    """Blocks and inline tokens alike, in order."""
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))
    return [each for block in blocks for each in (block, *(block.children or ()))]


def fences(page, *languages):
    return [each.content for each in tokens(page) if each.type == "fence" and each.info in languages]


def command_lines(text):
    """The arguments of each call of mini-ork in some shell text, up to a comment, pipe or redirection."""
    text = text.replace("\\\n", " ")
    for found in _START.finditer(text):
        yield shlex.split(_ARGUMENTS.match(text, found.end())[0])


def parsed(arguments):
    """The names of the commands that the line reaches. None is run, files need not exist, and CAPITALS fit any type."""
    reached, cast = [], click.Parameter.type_cast_value

    def lenient(parameter, context, value):
        stands_in = any(
            _PLACEHOLDER.fullmatch(str(each)) for each in (value if isinstance(value, list | tuple) else [value])
        )
        a_path = isinstance(parameter.type, click.Path | click.File)
        return value if value and (stands_in or a_path) else cast(parameter, context, value)

    with (
        patch.object(click.Command, "invoke", lambda command, context: reached.append(command.name)),
        patch.object(click.Parameter, "type_cast_value", lenient),
    ):
        dispatch(arguments)
    return reached

"""The manual's commands parse, its links resolve and its YAML fits the schemas."""

import pkgutil
import re
import runpy
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest

from mini_ork.config.document import load_document
from mini_ork.config.schema import check_schema
from mini_ork.errors import MiniOrkError
from support.manual import DOCS, PAGES, command_lines, fences, parsed, tokens
from support.projects import CHECKOUT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
NAMED = ("workflow", "task_class", "artifact_contract", "providers", "agents", "project", "fleet")
SCHEMAS = (*NAMED, "verifier", "kickoff", "scenario", "script")


def readings(words):
    """A synopsis stands for several lines: its brackets are dropped, and each choice of `a|b` is tried."""
    words = [word if " " in word else re.sub(r"[\[\]]|\.\.\.", "", word) for word in words]
    choices = [[word] if " " in word else word.split("|") for word in words if word]
    return [[each[min(n, len(each) - 1)] for each in choices] for n in range(max(map(len, choices)))]


def command_faults(page):
    added = re.findall(r'register_subcommand\(\s*"([^"]+)"', page.read_text(encoding="utf-8"))
    for token in tokens(page):
        if token.type in ("code_inline", "code_block", "fence") and token.info not in ("text", "python"):
            for line in (line for words in command_lines(token.content) for line in readings(words)):
                try:  # A sentence may name a command without its arguments.
                    with suppress(*[click.MissingParameter, click.exceptions.NoArgsIsHelpError] * (not token.block)):
                        parsed(line)
                except (click.ClickException, MiniOrkError) as error:
                    yield from [f"{' '.join(line)}: {error}"] * (line[0] not in added)


def anchors(page):
    every, seen = tokens(page), []
    for title in (every[index + 1].content for index, each in enumerate(every) if each.type == "heading_open"):
        seen.append(slug := re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-"))
        yield f"{slug}-{seen.count(slug) - 1}".removesuffix("-0")


def links(page):
    """Each relative link, with its file and anchor."""
    for token in tokens(page):
        if (link := token.attrs.get("href") or token.attrs.get("src")) and not (parts := urlsplit(link)).scheme:
            yield link, (page.parent / unquote(parts.path or page.name)).resolve(), parts.fragment


def dead_links(page):
    return [link for link, file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))]


def yaml_faults(text, file):
    """Against the schema that its first line names, else the one that fits best. A part need not have every top key."""
    text = text.removeprefix("---\n").removesuffix("---\n")
    if re.match(r"(#.*\n)*- ", text):
        text = f"{'edges' if 'from:' in text else 'nodes'}:\n{text}"
    file.write_text(text, encoding="utf-8")
    document = load_document(file)
    if {"repos", "jobs"} & set(document.data) or text.startswith("# .gitlab-ci.yml"):  # Other tools' files.
        return []
    names = [name for name in NAMED if re.match(rf"#.*\b{name}\.yaml", text)] or SCHEMAS
    found = (check_schema(document, name) for name in names)
    return min(([f.message for f in each if (f.rule, f.span.column) != ("missing-key", 1)] for each in found), key=len)


@each_page
def test_commands_parse(page):
    assert list(command_faults(page)) == []


@each_page
def test_links_resolve(page):
    assert dead_links(page) == []


@each_page
def test_yaml_fits_its_schema(page, tmp_path):
    samples = fences(page, "yaml")
    assert [fault for text in samples for fault in yaml_faults(text, tmp_path / "sample.yaml")] == []


@each_page
def test_the_code_that_a_page_names_exists(page):
    text = page.read_text(encoding="utf-8")
    paths = re.findall(r"(?<![\w/])(?:mini_ork|tests/benchmarks)/[\w/]+\.py", text)
    assert [path for path in paths if not (CHECKOUT / path).exists()] == []
    code = text.replace('entry-points."mini_ork.recipes"', "").replace("group `mini_ork.recipes`", "")  # No module.
    for name in re.findall(r"(?<![\w/])mini_ork(?:\.\w+)+", code):
        pkgutil.resolve_name(name)
    for module, names in re.findall(r"(?m)^from (mini_ork\S*) import ([\w, ]+)", text):
        for name in names.split(","):
            pkgutil.resolve_name(f"{module}.{name.split()[0]}")


def test_planted_faults_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`\n\n[x](#a-b) [y](#c) ![z](no.png) `mini-ork stop` `mini-ork cost [--by lane|hour]`\n\n"
        "```sh\nmini-ork stop  # what?\ncat x | mini-ork rnu - && mini-ork show --audit\n```\n"
    )
    assert dead_links(page) == ["#c", "no.png"]
    assert [fault.split(":")[0] for fault in command_faults(page)] == ["cost --by hour", "stop", "rnu -"]
    for text in ("# agents.yaml\ncopy: [a]\n", "- {name: a}\n", "sandbox: {port: [1]}\n"):
        assert yaml_faults(text, tmp_path / "sample.yaml")


def test_the_index_lists_every_page():
    assert set(DOCS.rglob("*.md")) - {file for _, file, _ in links(DOCS / "README.md")} == {DOCS / "README.md"}


def test_the_recipe_reference_is_current():
    script = Path(__file__).with_name("write_reference.py")
    written = runpy.run_path(str(script))["reference"]()
    assert (DOCS / "reference/recipe-keys.md").read_text(encoding="utf-8") == written, f"run: python {script}"

"""The web app in a real, headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from support.projects import chain, edge, node

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=FLAGS) as browser:
        yield browser


@contextmanager
def new_tab(browser, **options):
    """Any error in its console fails the test, unless it holds one of the texts in `tab.expected`."""
    with browser.new_context(**{"viewport": {"width": 1360, "height": 900}, **options}) as context:
        tab, errors = context.new_page(), []
        tab.expected = []
        tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
        tab.on("pageerror", lambda error: errors.append(str(error)))
        yield tab
        assert [error for error in errors if not any(text in error for text in tab.expected)] == []


def visit(tab, served, place=""):
    tab.goto(f"{served.url}/#/{place}")


def sign_in(tab, served):
    tab.goto(served.address)
    expect(tab.locator("#connection")).to_have_text("Live")


def wide_recipe(project, name="wide"):
    """37 nodes with `accept`: eight tracks that join in pairs, listed in an order that would tangle them."""
    tracks = range(8)
    nodes = [node("survey", "researcher")]
    nodes += [node(f"read_{each}", "researcher") for each in tracks]
    nodes += [node(f"draft_{each * 3 % 8}", "researcher") for each in tracks]
    nodes += [node(f"lint_{each * 5 % 8}", "command", run="true") for each in tracks]
    nodes += [node(f"join_{each}", "researcher") for each in range(4)]
    nodes += [node(each, "researcher") for each in ("left", "right", "summary")]
    nodes += [node("implementer"), node("check", "verifier"), node("publisher"), node("rollback")]
    edges = [
        link
        for each in tracks
        for link in chain("survey", f"read_{each}", f"draft_{each}", f"lint_{each}", f"join_{each % 4}")
    ]
    edges += [edge(f"lint_{each}", f"draft_{each}", "retries", max_rounds=2) for each in tracks]
    edges += [edge(f"join_{each}", ("left", "right")[each % 2]) for each in range(4)]
    edges += [edge("left", "summary"), *chain("right", "summary", "implementer", "check", "publisher")]
    edges += [edge("check", "implementer", "retries", max_rounds=2), edge("check", "rollback", "escalates_to")]
    project.recipe(nodes, edges, name=name)

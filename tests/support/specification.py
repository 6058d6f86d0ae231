"""The specification's pages, which lie outside the repository and are read at test time."""

import ast
import re

import pytest

from support.projects import SHARED

_SAMPLE = re.compile(r"^from mini_ork\.\S+ import .*?^(register_\w+)\(.*?\)$", re.M | re.S)


def page(name):
    if not (file := SHARED / "spec" / f"{name}.txt").is_file():
        pytest.skip("the specification is not here")
    return file.read_text(encoding="utf-8")


def samples():
    """Each Python sample, under the registration that it ends with."""
    return {found[1]: found[0] + "\n" for found in _SAMPLE.finditer(page("extending"))}


def arguments(code):
    """The literal arguments of a sample's last call."""
    call = ast.parse(code).body[-1].value
    given = (*call.args, *(keyword.value for keyword in call.keywords))
    return [each.value for each in given if isinstance(each, ast.Constant)]


def filled(code, blank, text):
    code, count = re.subn(blank, text, code, flags=re.M)
    assert count == 1, f"the sample has no one blank like {blank}"
    return code


def exported(suffix):
    """The variable that a shell line of the page sets."""
    return dict(re.findall(rf"^export (\w+{suffix})=(\S+)$", page("extending"), re.M))

"""Evaluates one relation in the project's Python. Arguments: the relation as JSON, and the file for the answer."""

from __future__ import annotations

import copy
import importlib
import json
import operator
import pathlib
import sys
import traceback


def evaluate(text: str) -> tuple[str, str]:
    relation = json.loads(text)
    module, _, name = relation["function"].partition(":")
    try:
        holds = compile(relation["holds"], "<holds>", "eval")
        function = operator.attrgetter(name)(importlib.import_module(module))
    except Exception:
        return "unverified", traceback.format_exc()
    for args in relation["inputs"]:
        given = copy.deepcopy(args)
        try:
            if not eval(holds, {"f": function, "args": given, "x": given[0] if given else None}):
                return "fail", f"`{relation['holds']}` is false for args = {args!r}"
        except Exception as error:
            misspelt = isinstance(error, NameError) and traceback.extract_tb(sys.exc_info()[2])[-1][0] == "<holds>"
            return "unverified" if misspelt else "fail", f"For args = {args!r}:\n{traceback.format_exc()}"
    return ("pass" if relation["inputs"] else "vacuous"), f"Inputs tried: {len(relation['inputs'])}."


if __name__ == "__main__":
    pathlib.Path(sys.argv[2]).write_text(json.dumps(evaluate(sys.argv[1])), encoding="utf-8")

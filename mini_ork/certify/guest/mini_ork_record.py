"""Runs a test runner, and writes down the calls that the tests make into the project's code.

Usage: mini_ork_record.py REQUEST MODULE ARGUMENT...
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import json
import os
import re
import runpy
import sys
import time
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from mini_ork_source import Unwritable, Writer, is_value, parsed, state_of

_MOST_STEPS = 4000
_MOST_OF_ONE = 60  # Calls of one function from one line.
_WATCHED = 12  # The latest objects, which a test may change between two calls.
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_WITH = [getattr(contextlib._GeneratorContextManager, name).__code__ for name in ("__enter__", "__exit__")]
_UNRECORDED = ("__del__", "__post_init__", "__new__", "__init_subclass__", "__set_name__", "__hash__", "__getattr__")


@functools.lru_cache(maxsize=None)  # noqa: UP033
def qualified_names(file: str) -> dict[int, str]:
    """The functions and methods that can be reached by name, by their first line."""
    names, pending = {}, [("", node) for node in parsed(file).body]
    while pending:
        prefix, node = pending.pop()
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            names[min(each.lineno for each in (node, *node.decorator_list))] = prefix + node.name
        elif isinstance(node, ast.ClassDef):
            pending += [(f"{prefix}{node.name}.", each) for each in node.body]
        elif isinstance(node, (ast.If, ast.Try)):
            pending += [(prefix, each) for each in (*node.body, *node.orelse)]
    return names


class CallRecorder:
    def __init__(self, request: dict[str, Any]) -> None:
        self.root, self.test_path = request["root"] + os.sep, re.compile(request["test_path"])
        self.request, self.deadline = request, time.monotonic() + request["seconds"]
        self.steps: list[list[str]] = []  # The source, and the test file that it came from.
        self.held: dict[int, tuple[str, Any]] = {}
        self.states: dict[int, dict[Any, Any]] = {}
        self.counts: dict[Any, int] = {}
        self.places: dict[str, str] = {}
        self.resumed: set[FrameType] = set()
        self.open: FrameType | None = None
        self.origin = ""
        self.writer = Writer(self.name_of, self.bind, lambda file: self.place(file) == "test")

    def save(self) -> None:
        sys.settrace(None)
        Path(self.request["answer"]).write_text(json.dumps(self.steps), encoding="utf-8")

    def place(self, file: str) -> str:
        if file not in self.places:
            ours = file.startswith(self.root) and "-packages" not in file
            self.places[file] = ours * ("test" if self.test_path.search(file[len(self.root) :]) else "code")
        return self.places[file]

    def name_of(self, value: Any) -> str | None:
        return self.held[id(value)][0] if id(value) in self.held else None

    def bind(self, value: Any, source: str, number: int | None = None) -> str:
        name = f"v{len(self.steps) if number is None else number}"
        self.held[id(value)] = name, value
        self.states[id(value)] = {}
        if number is None:
            self.steps.append([f"{name} = {source}", self.origin])
        else:
            self.steps[number][0] = f"{name} = {source}"
        return name

    def __call__(self, frame: FrameType, event: str, result: Any) -> Any:
        """The trace function. It is silent for everything below a call that it has written down."""
        if self.open or self.place(frame.f_code.co_filename) != "code":
            return None
        if len(self.steps) > _MOST_STEPS or time.monotonic() > self.deadline:
            self.save()
            return os._exit(0) if self.request["may_quit"] else None
        with contextlib.suppress(Exception):  # Then the calls that it makes in turn are tried.
            frame.f_trace_lines = False
            return self.enter(frame)
        return None

    def enter(self, frame: FrameType) -> Any:
        if frame.f_back and frame.f_back.f_code in _WITH:
            self.manage(frame, frame.f_back.f_locals)
        elif frame not in self.resumed:
            caller = self.test_behind(frame)
            key = frame.f_code, caller.f_code, caller.f_lineno
            self.counts[key] = self.counts.get(key, 0) + 1
            self.origin = caller.f_code.co_filename[len(self.root) :]
            if self.counts[key] <= _MOST_OF_ONE:
                self.catch_up()
                self.steps.append([self.call(frame), self.origin])
                self.open = frame
                return self.leave
        self.open = frame
        return self.pass_over

    def manage(self, frame: FrameType, given: dict[str, Any]) -> None:
        """A generator that `with` drives, on the way in or out."""
        self.origin = self.test_behind(frame).f_code.co_filename[len(self.root) :]
        self.catch_up()
        if name := self.name_of(given["self"]):
            self.steps.append([f"{name}.__exit__({self.writer.write(given['typ'])}, None, None)", self.origin])
        else:
            self.steps.append([f"{self.bind(given['self'], self.call(frame))}.__enter__()", self.origin])
            del self.states[id(given["self"])]

    def test_behind(self, frame: FrameType | None) -> FrameType:
        while frame and self.place(frame.f_code.co_filename) != "test":
            if frame.f_code.co_name == "<module>":
                break
            frame = frame.f_back
        if not frame or self.place(frame.f_code.co_filename) != "test":
            raise Unwritable
        return frame

    def leave(self, frame: FrameType, event: str, result: Any) -> Any:
        if event == "return" and not frame.f_code.co_flags & _RESUMABLE:
            made = frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_name == "__init__" else result
            if not is_value(made) and not self.name_of(made):
                self.bind(made, self.steps[-1][0], len(self.steps) - 1)
        self.pass_over(frame, event, result)
        return self.pass_over if event == "return" else self.leave

    def pass_over(self, frame: FrameType, event: str, result: Any) -> Any:
        if event == "return":
            self.open = None
            if frame.f_code.co_flags & _RESUMABLE:
                self.resumed.add(frame)
            with contextlib.suppress(Exception):
                self.states = {key: state_of(self.held[key][1]) for key in list(self.states)[-_WATCHED:]}
        return self.pass_over

    def catch_up(self) -> None:
        """What the test itself has done to its objects since the last call, such as winding a clock on."""
        for key, before in list(self.states.items()):
            name, value = self.held[key]
            now = state_of(value)
            changed = {field: each for field, each in now.items() if field not in before or before[field] is not each}
            if changed or len(now) != len(before):
                self.states[key] = now
                with contextlib.suppress(Unwritable):
                    whole = type(value) in (list, dict, set)
                    source = self.writer.write(type(value)(value) if whole else changed)
                    self.steps.append([f"become({name}, {source})", self.origin])

    def call(self, frame: FrameType) -> str:
        code, given = frame.f_code, frame.f_locals
        qualified = qualified_names(code.co_filename).get(code.co_firstlineno, "")
        if code.co_name in _UNRECORDED:
            raise Unwritable
        if qualified.rpartition(".")[2] != code.co_name:
            name, function = next(e for e in reversed(self.held.values()) if getattr(e[1], "__code__", 0) is code)
            return f"{name}({self.arguments(code, function, given, 0)})"
        home = sys.modules[frame.f_globals["__name__"]]
        member: Any = functools.reduce(inspect.getattr_static, qualified.split("."), home)
        function = inspect.unwrap(getattr(member, "__func__", member))
        if "." not in qualified or isinstance(member, staticmethod):
            return f"module({home.__name__!r}).{qualified}({self.arguments(code, function, given, 0)})"
        owner, arguments = given[code.co_varnames[0]], self.arguments(code, function, given, 1)
        if code.co_name == "__init__":
            return f"{self.writer.write(type(owner))}({arguments})"
        if isinstance(member, (property, functools.cached_property)):
            owner = self.writer.write(owner)
            return f"setattr({owner}, {code.co_name!r}, {arguments})" if arguments else f"{owner}.{code.co_name}"
        return f"{self.writer.write(owner)}.{code.co_name}({arguments})"

    def arguments(self, code: CodeType, function: Any, given: Any, skipped: int) -> str:
        """Defaults are left out: the other side may have others."""
        spec, write = inspect.getargs(code), self.writer.argument
        positional = spec.args[: code.co_argcount]
        own = getattr(function, "__code__", None) is code
        defaults = dict(zip(positional[::-1], (own and function.__defaults__ or ())[::-1]))  # noqa: B905, RUF021
        defaults.update((own and function.__kwdefaults__) or {})
        rest = given[spec.varargs] if spec.varargs else ()
        parts = [write(given[name]) for name in positional[skipped:] if rest or name not in defaults]
        parts += map(write, rest)
        named = [name for name in spec.args if (name in defaults and not rest) or name not in positional]
        keywords = {name: given[name] for name in named if name not in defaults or given[name] is not defaults[name]}
        keywords.update(given[spec.varkw] if spec.varkw else {})
        return ", ".join([*parts, *(f"{name}={write(value)}" for name, value in keywords.items())])


def main() -> None:
    request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    recorder = CallRecorder(request)
    sys.path[0], sys.argv = str(Path.cwd()), sys.argv[2:]
    sys.settrace(recorder)
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    finally:
        recorder.save()


if __name__ == "__main__":
    main()

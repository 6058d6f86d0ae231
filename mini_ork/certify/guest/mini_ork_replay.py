"""Runs programs on a checkout's code, and writes what each step gave. Usage: mini_ork_replay.py REQUEST

Each version of the code gets a process of its own. A program that reaches beyond its scratch folder is dropped.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import inspect
import io
import itertools
import json
import linecache
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

import mini_ork_helpers
from mini_ork_source import is_value, state_of

_FORBIDDEN = ("subprocess.", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.kill", "socket.connect")
_FORBIDDEN_TOO = ("socket.bind", "socket.send", "socket.get", "webbrowser.")
_WRITES = ("os.remove", "os.rmdir", "os.rename", "os.mkdir", "os.chmod", "os.chown", "os.truncate", "shutil.")
_WRITES_TOO = ("os.link", "os.symlink", "os.utime", "sqlite3.connect")
_PATIENCE = (0.5, 0.03)  # Seconds of CPU for a program: at first, and once several have hung.


class Stop(BaseException):
    """Carries the kind of ending: hang or skip."""


def show(value: Any, hidden: Any, depth: int = 0) -> str:
    """What a caller can see of it."""
    inner = functools.partial(show, hidden=hidden, depth=depth + 1)
    if depth > 8 or inspect.isroutine(value):
        return "..."
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inner(key)}: {inner(each)}" for key, each in list(value.items())[:300]) + "}"
    if isinstance(value, (set, frozenset)):
        return "{" + ", ".join(sorted(map(inner, value))) + "}"
    if isinstance(value, (list, tuple)):
        return ("[%s]" if isinstance(value, list) else "(%s)") % ", ".join(map(inner, value[:300]))
    if isinstance(value, io.StringIO):
        return repr(value.getvalue())
    if is_value(value) or isinstance(value, (enum.Enum, BaseException)) or not (state := state_of(value)):
        return re.sub(r" at 0x\w+>", ">", repr(value))
    fields = (f"{name}={inner(each)}" for name, each in sorted(state.items()) if name[0] != "_" and name not in hidden)
    return f"{type(value).__name__}({', '.join(fields)})"


@functools.lru_cache(maxsize=4096)
def compiled(source: str) -> tuple[str, Any, Any]:
    """The step's variable, its function or value, and its arguments."""
    statement = vars(ast.parse(source).body[0])
    name, node = statement["targets"][0].id if "targets" in statement else "_", statement["value"]
    if not isinstance(node, ast.Call):
        return name, compile(ast.Expression(node), "<step>", "eval"), None
    function, node.func = node.func, ast.copy_location(ast.Name("pack", ast.Load()), node)
    return name, *(compile(ast.Expression(each), "<step>", "eval") for each in (function, node))  # type: ignore[return-value]


def finished(value: Any) -> Any:
    if inspect.iscoroutine(value):
        return mini_ork_helpers.module("asyncio").run(value)
    lazy = isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools")
    return list(itertools.islice(value, 300)) if lazy else value


class Player:
    def __init__(self, request: dict[str, Any]) -> None:
        self.files = {str(Path(request["root"], path)): path for path in request["files"]}
        self.hidden, self.hangs, self.guarding = set(request["hidden"]), 0, False
        self.lines: set[tuple[str, int]] = set()
        self.scratch = str(Path.cwd())

    def trace(self, frame: Any, event: str, _: Any) -> Any:
        if path := self.files.get(frame.f_code.co_filename):
            self.lines.add((path, frame.f_lineno))
            return self.trace
        return None

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.guarding:
            return
        opens = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        paths = arguments[:1] if opens else arguments[:2] if event.startswith(_WRITES + _WRITES_TOO) else ()
        real = [os.path.realpath(os.fsdecode(each)) for each in paths if isinstance(each, (str, bytes, os.PathLike))]
        outside = [p for p in real if not (p + os.sep * (event == "os.mkdir")).startswith(self.scratch + os.sep)]
        if outside or event.startswith(_FORBIDDEN + _FORBIDDEN_TOO):
            raise Stop("skip")

    def play(self, program: list[str]) -> dict[str, Any]:
        scope = {**vars(mini_ork_helpers), "pack": lambda *args, **keywords: (args, keywords)}
        self.lines, steps, began = set(), [], time.process_time()
        random.seed(0)
        try:
            self.guarding = True
            signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE[self.hangs > 2], 0.05)
            signal.setitimer(signal.ITIMER_REAL, 5)
            for source in program:
                steps.append(self.step(source, scope))
            left = [value for name, value in scope.items() if re.fullmatch(r"v\d+", name)] if len(program) > 1 else []
            steps.append(["value", "state", show(left, self.hidden)[:2000]])
        except (Stop, MemoryError) as stop:
            self.hangs += stop.args == ("hang",)
            steps.append([stop.args[0] if isinstance(stop, Stop) else "skip", "", ""])
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.setitimer(signal.ITIMER_REAL, 0)
            self.guarding = False
        for left_over in Path(self.scratch).iterdir():
            shutil.rmtree(left_over, ignore_errors=True) if left_over.is_dir() else left_over.unlink()
        return {"steps": steps, "lines": list(self.lines), "seconds": time.process_time() - began}

    def step(self, source: str, scope: dict[str, Any]) -> list[Any]:
        try:
            name, first, rest = compiled(source)
            function, (args, keywords) = (
                (eval(first, scope), eval(rest, scope)) if rest else (eval, ((first, scope), {}))
            )
        except Exception as error:
            return ["unmade", type(error).__name__, ""]
        lent = [each for each in (*args, *keywords.values()) if rest and isinstance(each, (list, dict, set))]
        before, sys.stdout = show(lent, self.hidden), io.StringIO()
        try:
            sys.settrace(self.trace)
            scope[name] = value = finished(function(*args, **keywords))
            sys.settrace(None)
            after, printed = show(lent, self.hidden), sys.stdout.getvalue()
            text = show(value, self.hidden) + (f", printing {printed!r}" if printed else "")
            return ["value", type(value).__name__, text[:2000], "" if after == before else after[:2000]]
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            return _raised(error)
        finally:
            sys.settrace(None)


def _raised(error: Any) -> list[Any]:
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    file = last.tb_frame.f_code.co_filename
    meant = file.startswith(os.environ["MINI_ORK_CHECKOUT"]) and "raise " in linecache.getline(file, last.tb_lineno)
    return ["raise" if meant else "crash", type(error).__name__, str(error)[:200]]


def _stopper(kind: str) -> Any:
    def stop(*_: Any) -> None:
        raise Stop(kind)

    return stop


def _substitute(sources: dict[str, str]) -> None:
    def get_code(self: Any, name: str) -> Any:
        return compile(sources[self.path], self.path, "exec") if self.path in sources else original(self, name)

    original = SourceFileLoader.get_code
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def play_all(request: dict[str, Any], number: int, deadline: float) -> None:
    _substitute({str(Path(request["root"], path)): text for path, text in request["versions"][number].items()})
    for name in request["modules"]:
        with contextlib.suppress(Exception):
            mini_ork_helpers.module(name)
    os.chdir(tempfile.mkdtemp(dir=request["folder"]))
    player, time.sleep, sys.stderr = Player(request), lambda _: None, io.StringIO()
    tempfile.tempdir = player.scratch
    sys.addaudithook(player.audit)
    signal.signal(signal.SIGVTALRM, _stopper("hang"))
    signal.signal(signal.SIGALRM, _stopper("skip"))
    with Path(request["folder"], f"{number}.jsonl").open("w", encoding="utf-8", buffering=1) as answers:
        for program in itertools.takewhile(lambda _: time.monotonic() < deadline, request["programs"]):
            answers.write(json.dumps(player.play(program)) + "\n")


def main() -> None:
    request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    sys.path[0], deadline = str(Path.cwd()), time.monotonic() + request["seconds"]
    for limit, size in ((resource.RLIMIT_DATA, 2**31), (resource.RLIMIT_CPU, int(request["seconds"]) + 2)):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(limit, (size, size))
    for number in range(len(request["versions"])):
        if time.monotonic() < deadline and not os.fork():
            try:
                play_all(request, number, deadline)
            finally:
                os._exit(0)
        with contextlib.suppress(ChildProcessError):
            os.wait()


if __name__ == "__main__":
    main()

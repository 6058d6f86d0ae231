"""Load a run module or a recipe's register.py, and refuse a plan that may not run."""

import hashlib
import importlib
import sys
import threading
from pathlib import Path
from types import ModuleType, TracebackType

from mini_ork.errors import ExtensionError, MiniOrkError
from mini_ork.workflow.plan import FORMAT, Plan
from mini_ork.workflow.sources import source_digest

_loading = threading.RLock()


def require_format(needed: int) -> None:
    """A module calls this before it builds anything that an older engine might not know."""
    if needed > FORMAT:
        message = f"this module is in plan format {needed}, and this mini-ork reads up to {FORMAT}"
        print(MiniOrkError(message, f"upgrade to a mini-ork with plan format {needed}").render(), file=sys.stderr)
        raise SystemExit(2)


def require_fresh(plan: Plan, recipe: Path) -> None:
    for name, digest in plan.sources.items():
        if source_digest(recipe / name) != digest:
            raise MiniOrkError(
                f"{recipe / name} has changed since {Path(plan.module).name} was compiled",
                f"run `mini-ork compile {recipe}`",
            )


def load_plan(file: Path) -> Plan:
    if not file.is_file():
        raise MiniOrkError(f"the run's plan {file} is missing", "`mini-ork run --resume RUN` restores it if it can")
    plan: Plan = _import(file).PLAN
    return plan


def load_register(recipe: Path) -> None:
    """Once for a process. A recipe without the file has nothing to register."""
    file = recipe.resolve() / "register.py"
    if not file.is_file():
        return
    from mini_ork.runtime.recipe_imports import import_from_recipe

    with _loading:
        try:
            import_from_recipe(file.parent, file.stem)
        except (Exception, SystemExit) as error:
            message = f"{file}:{_line_of(error, file)}: {type(error).__name__}: {error}"
            raise ExtensionError(message, "mend register.py; nothing has run") from _without_loaders(error)


def _import(file: Path) -> ModuleType:
    """From its source alone: cached bytecode goes by size and time, and can stand in for a file edited since."""
    module = ModuleType(f"mini_ork_recipe_{hashlib.sha256(bytes(file)).hexdigest()[:16]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _line_of(error: BaseException, file: Path) -> int:
    from traceback import extract_tb

    if isinstance(error, SyntaxError) and error.filename == str(file):
        return error.lineno or 1
    lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(file)]
    return (lines[-1] if lines else None) or 1


def _without_loaders(error: BaseException) -> BaseException:
    """With only the frames that the recipe's author can do something about."""
    loaders = (__file__, str(Path(__file__).with_name("recipe_imports.py")), importlib.__file__, "<frozen importlib")
    entries, trace = [], error.__traceback__
    while trace:
        entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        if not entry.tb_frame.f_code.co_filename.startswith(loaders):
            trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(trace)

"""Load a run module or a recipe's register.py, and refuse a plan that may not run."""

import builtins
import hashlib
import importlib
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType, TracebackType
from typing import Any

from mini_ork.errors import ExtensionError, MiniOrkError
from mini_ork.workflow.plan import FORMAT, Plan, source_digest

_loading = threading.RLock()


def require_format(needed: int) -> None:
    """A module calls this before it builds anything, since the plan's types differ from one format to the next."""
    if needed == FORMAT:
        return
    if needed < FORMAT:
        error = _outdated("this module", needed, "mini-ork compile")
    else:
        message = f"this module is in plan format {needed}, and this mini-ork reads up to {FORMAT}"
        error = MiniOrkError(message, f"upgrade to a mini-ork with plan format {needed}")
    print(error.render(), file=sys.stderr)
    raise SystemExit(2)


def require_fresh(plan: Plan, recipe: Path) -> None:
    if plan.format < FORMAT:
        raise _outdated(plan.module, plan.format, f"mini-ork compile {recipe}")
    for name, digest in plan.sources.items():
        if source_digest(recipe / name) != digest:
            raise MiniOrkError(
                f"{recipe / name} has changed since {Path(plan.module).name} was compiled",
                f"run `mini-ork compile {recipe}`",
            )


def load_plan(file: Path) -> Plan:
    if not file.is_file():
        raise MiniOrkError(f"the run's plan {file} is missing", "`mini-ork run --resume RUN` restores it if it can")
    source = file.read_bytes()
    if b"\nrequire_format(1)" in source:
        from mini_ork.workflow.migration import load_format_1

        return load_format_1(source, file)
    plan: Plan = _import(source, file).PLAN
    return plan


def load_register(recipe: Path) -> None:
    """Run the recipe's register.py, if it has one, once in a process."""
    file = recipe.resolve() / "register.py"
    if not file.is_file():
        return

    with _loading:
        try:
            import_from_recipe(file.parent, file.stem)
        except (Exception, SystemExit) as error:
            message = f"{file}:{_line_of(error, file)}: {type(error).__name__}: {error}"
            raise ExtensionError(message, "mend register.py; nothing has run") from _without_loaders(error)


def import_from_recipe(folder: Path, name: str) -> ModuleType:
    """Import a recipe's module into a package of that recipe's own, so that two recipes can both have a `util.py`.

    Nothing is added to `sys.path`. A recipe's modules get an `__import__` that looks beside register.py first, which
    also holds for an import inside a function that runs later.
    """
    package = f"mini_ork_recipe_{hashlib.sha256(bytes(folder)).hexdigest()[:16]}"
    if package not in sys.modules:
        sys.meta_path.insert(0, _Importer(package, folder))
    return importlib.import_module(f"{package}.{name}")


def _outdated(module: str, format: int, command: str) -> MiniOrkError:
    message = f"{module} is in plan format {format}, and this mini-ork runs format {FORMAT}"
    return MiniOrkError(message, f"compile again: run `{command}`")


def _import(source: bytes, file: Path) -> ModuleType:
    """From its source alone: cached bytecode goes by size and time, and can stand in for a file edited since."""
    module = ModuleType(f"mini_ork_recipe_{hashlib.sha256(bytes(file)).hexdigest()[:16]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module


def _line_of(error: BaseException, file: Path) -> int:
    from traceback import extract_tb

    if isinstance(error, SyntaxError) and error.filename == str(file):
        return error.lineno or 1
    lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(file)]
    return (lines[-1] if lines else None) or 1


def _without_loaders(error: BaseException) -> BaseException:
    """The error, with only the frames that the recipe's author can do something about."""
    loaders = (__file__, importlib.__file__, "<frozen importlib")
    entries, trace = [], error.__traceback__
    while trace:
        entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        if not entry.tb_frame.f_code.co_filename.startswith(loaders):
            trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(trace)


class _Importer:
    def __init__(self, package: str, folder: Path) -> None:
        self._package = package
        self._folder = folder
        self._builtins = {**vars(builtins), "__import__": self._import}
        # `importlib.import_module` does not go through `__import__`, so the recipe gets a version that does the same.
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(import_module=self._import_module, __getattr__=lambda x: getattr(importlib, x))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] != self._package:
            return None
        if name == self._package:
            root = ModuleSpec(name, None, is_package=True)
            root.submodule_search_locations = [str(self._folder)]
            return root
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self._builtins)
        return spec

    def _is_own(self, name: str) -> bool:
        top = name.partition(".")[0]
        if not top or top == "mini_ork" or top in sys.stdlib_module_names:
            return False
        if f"{self._package}.{top}" in sys.modules:
            return True
        spec = PathFinder.find_spec(top, [str(self._folder)])
        return spec is not None and (spec.has_location or any((self._folder / top).rglob("*.py")))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        if level or not self._is_own(name):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self._importlib if module is importlib else module
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{name.partition('.')[0]}"]

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        if package and self._is_own(package):
            package = f"{self._package}.{package}"
        return importlib.import_module(f"{self._package}.{name}" if self._is_own(name) else name, package)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def get_code(self, fullname: str) -> CodeType:
        """From the source alone: cached bytecode goes by size and time, and can stand in for a file edited since."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)

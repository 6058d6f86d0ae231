"""Bytecode for the code that runs only in the sandbox.

Some installers, such as uv, leave it to the first import to write. In the sandbox no import can, so every verifier
would compile the same modules again.
"""

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from mini_ork import resources

_PACKAGES = ("verify", "certify", "gates")
_LIBRARIES = ("hypothesis", "markdown_it")


@cache
def leave_bytecode() -> None:
    if sys.dont_write_bytecode or not os.access(resources.PACKAGE, os.W_OK):
        return
    from compileall import compile_dir

    for name in _PACKAGES:
        compile_dir(resources.PACKAGE / name, quiet=2)
    for name in filter(_lacks_bytecode, _LIBRARIES):
        import_module(name)  # Compiles only the part that is used.


def _lacks_bytecode(library: str) -> bool:
    spec = find_spec(library)
    return bool(spec and spec.cached and not Path(spec.cached).exists())

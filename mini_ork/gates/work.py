"""What a built-in gate needs that JSON cannot carry: checkouts of both trees, and the run's sandbox."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mini_ork.verify.runner import ScriptContext

# The runtime sets it while it asks a gate. The checkouts are made only when a gate enters it.
WORK: ContextVar[Callable[[], AbstractContextManager[ScriptContext]]] = ContextVar("work")

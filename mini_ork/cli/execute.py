"""The import path that extensions use for `execute` and the table of node handlers."""

from mini_ork.runtime import execute
from mini_ork.runtime.handlers import register_node_handler

__all__ = ["execute", "register_node_handler"]

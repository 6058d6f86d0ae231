"""Where extensions import the execute loop's entry and its handler table from."""

from mini_ork.runtime import execute
from mini_ork.runtime.handlers import register_node_handler

__all__ = ["execute", "register_node_handler"]

"""Where extensions import the node seams from."""

from mini_ork.runtime.handlers import NodeDispatch, register_implementer_submode, register_node_handler

__all__ = ["NodeDispatch", "register_implementer_submode", "register_node_handler"]

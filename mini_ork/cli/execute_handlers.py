"""Where extensions import the node seams from."""

from mini_ork.runtime.handlers import (
    NodeDispatch,
    register_implementer_submode,
    register_node_handler,
    register_transform,
)

__all__ = ["NodeDispatch", "register_implementer_submode", "register_node_handler", "register_transform"]

"""The import path that extensions use to register node handlers, submodes and transforms."""

from mini_ork.runtime.handlers import (
    NodeDispatch,
    register_implementer_submode,
    register_node_handler,
    register_transform,
)

__all__ = ["NodeDispatch", "register_implementer_submode", "register_node_handler", "register_transform"]

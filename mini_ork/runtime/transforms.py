"""The functions behind `transform` nodes."""

from collections.abc import Callable

from mini_ork.registry import Registry
from mini_ork.runtime.handlers import NodeDispatch
from mini_ork.workflow.outcome import Outcome

Transform = Callable[[NodeDispatch], tuple[int, str] | Outcome | None]
TRANSFORMS: Registry[Transform] = Registry("transform", {"panel.anonymize@v1": "mini_ork.runtime.anonymizing"})


def register_transform(name: str, fn: Transform) -> None:
    """`fn(nd)` reads `nd.inputs` and writes `nd.outputs`. It returns None, or `(rc, finish_reason)`."""
    TRANSFORMS.register(name, fn)

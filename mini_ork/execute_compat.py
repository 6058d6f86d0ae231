"""Where extensions import the completion seam from."""

from mini_ork.runtime.outputs import register_completion_contract

__all__ = ["register_completion_contract"]

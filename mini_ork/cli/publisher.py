"""Where extensions import delivery from."""

from mini_ork.operations.publish import Delivery, Status, Way, publish

__all__ = ["Delivery", "Status", "Way", "publish"]

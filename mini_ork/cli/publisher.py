"""Where extensions import delivery from."""

from mini_ork.operations.publish.delivery import Delivery, Status, Way, publish

__all__ = ["Delivery", "Status", "Way", "publish"]

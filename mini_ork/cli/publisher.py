"""Where extensions import delivery from."""

from mini_ork.operations.publish import Delivery, Way, publish
from mini_ork.operations.publish import DeliveryStatus as Status

__all__ = ["Delivery", "Status", "Way", "publish"]

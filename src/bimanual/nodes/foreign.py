"""Subscriptions to drivers' topics, whose QoS is not ours to choose."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


def qos(depth: int, reliable: bool = True, latched: bool = False) -> QoSProfile:
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


def offered(peers: list[Any]) -> tuple[bool, bool]:
    """Whether all of a topic's publishers are reliable, and whether all are transient-local."""
    return (
        all(peer.qos_profile.reliability == ReliabilityPolicy.RELIABLE for peer in peers),
        all(peer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for peer in peers),
    )


@dataclass
class Foreign:
    """A topic that is subscribed to with its publishers' QoS, once that is known."""

    node: Node
    kind: type
    topic: str
    depth: int
    callback: Callable[[Any], None]
    _subscription: Any = None
    _terms: tuple[bool, bool] | None = None

    def match(self) -> None:
        peers = self.node.get_publishers_info_by_topic(self.topic)
        reliable, latched = offered(peers)
        terms = reliable, reliable and latched
        if peers and terms != self._terms:
            if self._subscription:
                self.node.destroy_subscription(self._subscription)
            self._terms, profile = terms, qos(self.depth, *terms)
            self._subscription = self.node.create_subscription(self.kind, self.topic, self.callback, profile)

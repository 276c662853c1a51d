"""How a node reports on `/diagnostics` (REP 107)."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import Header

from dualbr_ros.nodes.messages.topics import reliable
from dualbr_ros.pipeline.troubles import ERROR, OK, Trouble

REPORT_PERIOD_S = 1.0
LOG_PERIOD_S = 5.0  # between two lines about the same trouble
REMINDER_S = 30.0  # between two lines about one that lasts


@dataclass(frozen=True)
class Status:
    """How a node is doing."""

    level: bytes
    message: str
    values: Mapping[str, object] = field(default_factory=dict)


class Reporter:
    """Asks for a node's status once a second, on the executor's thread, and publishes it."""

    def __init__(self, node: Node, status: Callable[[], Status], hardware_id: str = "") -> None:
        self._node, self._status, self._hardware_id = node, status, hardware_id
        self._logged_s: dict[str, float] = {}
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", reliable())
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still
        node.create_timer(REPORT_PERIOD_S, self.publish, clock=steady)

    def judge(
        self, troubles: Iterable[Trouble], state: str, values: Mapping[str, object]
    ) -> Status:
        """A status that names every trouble, the worst first, or else `state`. Each is logged."""
        ranked = sorted(troubles, key=lambda trouble: trouble.level, reverse=True)
        log, now_s = self._node.get_logger(), time.monotonic()
        for trouble in ranked:
            if now_s >= self._logged_s.get(trouble.kind, -REMINDER_S) + REMINDER_S:
                self._logged_s[trouble.kind] = now_s
                if trouble.level == ERROR:  # rclpy wants one place in the code for each level
                    log.error(trouble.text)
                else:
                    log.warning(trouble.text)
        if not ranked:
            return Status(OK, state, values)
        text = " | ".join(trouble.text for trouble in ranked)
        return Status(ranked[0].level, text, {"state": state, **values})

    def publish(self) -> None:
        status = self._status()
        message = DiagnosticStatus(
            level=status.level,
            name=self._node.get_fully_qualified_name(),
            message=status.message,
            hardware_id=self._hardware_id,
            values=[KeyValue(key=key, value=str(value)) for key, value in status.values.items()],
        )
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._publisher.publish(DiagnosticArray(header=header, status=[message]))

"""Marks each episode on the graph, for whoever records a bag."""

from collections.abc import Mapping

from rclpy.duration import Duration
from std_msgs.msg import String

from rl_robot.config.errors import UserError
from rl_robot.config.meaning import meaning
from rl_robot.config.schema import Config
from rl_robot.data.episode import Episode
from rl_robot.data.formats.bag_markers import TOPIC, episode_marker, verdict_marker
from rl_robot.data.types import Array
from rl_robot.nodes.shell import GIVE_UP_S, Shell

NOT_MARKED = ("seed", "base", "residual", "learner")
DELIVERY_S = 1


class Markers:
    def __init__(self, shell: Shell, config: Config) -> None:
        self._shell, self._awaited = shell, config.log.bag
        self._settings = meaning(config, without=NOT_MARKED)
        self._settings["robot"]["joint_prefix"] = config.robot.joint_prefix
        topic = config.camera.source.get("topic")
        self._camera = shell.resolve_topic_name(topic) if topic else ""
        self._publisher = shell.create_publisher(String, TOPIC, 20)
        self.selected: Mapping[str, Array] | None = None
        """The object that the tracker follows."""

    def await_recorder(self) -> None:
        heard = self._publisher.get_subscription_count
        if self._awaited and not self._shell.spin_until(heard, GIVE_UP_S):
            raise UserError(f"the bag_writer node has not answered for {GIVE_UP_S:.0f} s")

    def episode(self, episode: Episode, start_ns: int) -> None:
        if self._publisher.get_subscription_count():
            text = episode_marker(episode, start_ns, self._settings, self._camera, self.selected)
            self._publisher.publish(String(data=text))

    def verdict(self, **meta: object) -> None:
        self._publisher.publish(String(data=verdict_marker(**meta)))

    def deliver(self) -> None:
        """Before the process ends."""
        self._publisher.wait_for_all_acked(Duration(seconds=DELIVERY_S))

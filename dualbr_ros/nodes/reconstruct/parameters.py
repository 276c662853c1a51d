"""The reconstruction node's parameters: every `ReconstructSettings` field, and those of ROS."""

from typing import Any

from pydantic import Field

from dualbr_ros.files import Settings
from dualbr_ros.imaging.rig import Rig, Stamp
from dualbr_ros.nodes.base.lifecycle import ManagedParameters
from dualbr_ros.nodes.base.parameters import parameters_of
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.recordings.bags.source import BagRecording

_Settings: Any = parameters_of(ReconstructSettings(preset="realtime"))


class SourceParameters(Settings):
    """The parameters on which the player and the reconstruction node have to agree."""

    rig: str = Field("", description="The rig file. Empty to make one from the topics or the bag.")
    stamp: Stamp = Field("start", description="Without a rig file: what instant a stamp marks.")
    bag: str = Field("", description="The bag of a replay.")
    gs_topic: str = Field("", description="Its GS topic. Empty to have it found.")
    rs_topic: str = Field("", description="Its RS topic, likewise.")
    imu_topic: str = Field("", description="Its IMU topic, likewise.")
    lockstep: bool = Field(False, description="Play a pair once the one before is done.")
    companions: str = Field("", description="The companions that run, space-separated.")

    def open_bag(self, rig: Rig | None, bits: int | None = None) -> BagRecording:
        topics: dict[str, Any] = self.model_dump(include={"gs_topic", "rs_topic", "imu_topic"})
        return BagRecording(self.bag, rig, **topics, bits=bits, stamp=self.stamp)


class ReconstructParameters(SourceParameters, ManagedParameters, _Settings):
    bits: int = Field(0, ge=0, le=16, description="In use in a 16-bit image. 0 to find them.")
    slop: float = Field(
        0.0,
        ge=0,
        le=10,
        description="Most seconds between a pair's stamps. 0 for a quarter period.",
    )
    played: bool = Field(False, description="The player is the source, so silence is no fault.")
    publish_tf: bool = Field(True, description="Put the RS camera's frame on TF, if nobody has.")
    output_dir: str = Field(".", description="Where the rig is saved.")

    @property
    def settings(self) -> ReconstructSettings:
        return ReconstructSettings(**self.model_dump(include=set(_Settings.model_fields)))

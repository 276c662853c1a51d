"""The reconstruction node's parameters: every `ReconstructSettings` field, and those of ROS."""

from dataclasses import fields
from typing import Any

from pydantic import Field

from dualbr_ros.imaging.rig import Stamp
from dualbr_ros.nodes.base.lifecycle import ManagedParameters
from dualbr_ros.nodes.base.parameters import parameters_of
from dualbr_ros.reconstruct.settings import ReconstructSettings

_Settings: Any = parameters_of(ReconstructSettings(preset="realtime"))


class ReconstructParameters(ManagedParameters, _Settings):
    rig: str = Field("", description="The rig file. Empty to make one from the cameras' topics.")
    stamp: Stamp = Field("start", description="Without a rig file: what instant a stamp marks.")
    bag: str = Field("", description="Without a rig file: a replayed bag, to make it from.")
    gs_topic: str = Field("", description="The GS topic in that bag. Empty to have it found.")
    rs_topic: str = Field("", description="The RS topic in that bag. Empty to have it found.")
    imu_topic: str = Field("", description="The IMU topic in that bag. Empty to have it found.")
    bits: int = Field(
        0, ge=0, le=16, description="Bits in use in a 16-bit image. 0 to find them from the values."
    )
    slop: float = Field(
        0.0,
        ge=0,
        le=10,
        description="Seconds by which a pair's stamps may differ. 0 for a quarter frame period.",
    )
    lockstep: bool = Field(False, description="Take the player's pairs reliably, and skip none.")
    played: bool = Field(False, description="The player is the source, and may be slow to start.")
    publish_tf: bool = Field(True, description="Put the RS camera's frame on TF, if nobody has.")
    companions: str = Field("", description="The companions that run, space-separated.")
    output_dir: str = Field(".", description="Where the rig is saved.")

    @property
    def settings(self) -> ReconstructSettings:
        names = (option.name for option in fields(ReconstructSettings))
        return ReconstructSettings(**{name: getattr(self, name) for name in names})

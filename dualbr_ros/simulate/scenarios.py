"""What the simulated camera has to cope with. Each scenario changes the standard scene one way."""

from dataclasses import dataclass

from dualbr_ros.imaging.rig import Rig

DAYLIGHT_EXPOSURE = 1 / 18  # of the rig's, which auto-exposure reaches at dusk


@dataclass(frozen=True)
class Scenario:
    """The motion, the light and the sensors. The defaults are the standard scene."""

    speed: float = 1.0  # how fast everything moves; 0 stops the world
    lap_s: float = 15.0  # the time to drive once round the hall, at a speed of 1
    yaw_rate: float = 4.6  # the peaks of the camera's swing, in rad/s
    pitch_rate: float = 2.7
    roll_rate: float = 0.6
    swing_hz: float = 2.0
    vibration_rad: float = 0.0  # the amplitude of a shake at 30 to 80 Hz
    objects: int = 4  # how many things move on their own, up to 4
    object_size: float = 1.0
    object_speed: float = 1.0
    object_spread: float = 1.0  # at 0 they all weave about one line of sight, and so cross
    tags: bool = False  # whether AprilTags hang round the outside of the lane
    lamps: float = 1.0  # their brightness, where 1 is white
    flicker: float = 0.0  # the share by which all light rises and falls at 100 Hz
    dusk_s: float = 0.0  # at the start of each lap, the light fades from day for this long
    gs_gain: float = 1.0  # on linear light
    rs_gain: float = 1.0
    gs_noise: float = 2.0  # σ, in levels
    rs_noise: float = 2.0
    gyro_hz: float = 1000.0
    gyro_noise: float = 0.005  # σ of one sample, in rad/s
    gyro_bias: float = 0.02  # σ of each axis's bias, which the seed fixes, in rad/s
    rs_exposure: float | None = None  # in GS exposures, in place of the rig's
    baseline_m: float | None = None  # in place of the rig's

    def exposure_share(self, time_s: float) -> float:
        """Return the GS exposure at this time, as a share of the rig's."""
        dusk = min(time_s % self.lap_s / self.dusk_s, 1) if self.dusk_s else 1
        return 1 - (1 - dusk) * (1 - DAYLIGHT_EXPOSURE)

    def adapt(self, rig: Rig) -> Rig:
        """Return the rig with this RS exposure and baseline. Rows keep their middle instants."""
        if self.rs_exposure is not None:
            exposure = self.rs_exposure * rig.gs.exposure
            start_delay = rig.rs.start_delay + (rig.rs.exposure - exposure) / 2
            rig = rig.changed(rs={"exposure": exposure, "start_delay": start_delay})
        if self.baseline_m is not None:
            rig = rig.changed(stereo={"baseline": self.baseline_m} if self.baseline_m else None)
        return rig


SCENARIOS = {
    "standard": Scenario(),
    "objects": Scenario(object_size=1.4, object_speed=3.0),
    "occlusion": Scenario(object_speed=2.5, object_spread=0.0),
    "roll": Scenario(roll_rate=8.0, yaw_rate=3.0, pitch_rate=1.8),
    "pitch": Scenario(pitch_rate=9.0, yaw_rate=3.0, swing_hz=4.0),
    "vibration": Scenario(vibration_rad=0.005),
    "saturated": Scenario(lamps=12.0),
    "flicker": Scenario(flicker=0.3),
    "blurred_rs": Scenario(rs_exposure=1 / 3),
    "stereo": Scenario(baseline_m=0.055),
    "low_light": Scenario(gs_gain=0.3, rs_gain=0.3 / 9, gs_noise=2.0, rs_noise=5.0),
    "dusk": Scenario(dusk_s=2.0),
    "still": Scenario(speed=0.0),
}

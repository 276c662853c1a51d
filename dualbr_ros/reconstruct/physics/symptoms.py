"""What one pair's fit says of the cameras, in words for their user."""

import math
from collections.abc import Iterator

from dualbr_ros.reconstruct.findings import Cause, Finding
from dualbr_ros.reconstruct.physics.solver import Fit
from dualbr_ros.reconstruct.physics.stillness import OUT_OF_FOCUS

RAMP = 1.7  # of the gain at one edge over that at the other, where a lens would give both the same

BLEMISH = Finding(
    Cause.DIRT,
    "part of a still scene differs between the views, so the frames are the GS image: clean both "
    "lenses of dirt and drops",
)
STRIPES = Finding(
    Cause.STRIPES,
    "the view holds only stripes, whose motion cannot be measured, so the frames are the GS image: "
    "bring some other detail into view",
)
GLOBAL_RESET = Finding(
    Cause.SHADING,
    "the RS view brightens from its first row to its last, which is corrected at a cost in noise "
    "and blur: switch the sensor from global reset to rolling shutter",
)


def symptoms(fit: Fit) -> Iterator[Finding]:
    if not fit.verdict.explained:
        yield from (STRIPES,) if fit.verdict.striped else ()
        return
    if (stillness := fit.stillness) and stillness.still:
        if stillness.blemished:
            yield BLEMISH
        elif abs(defocus := float(stillness.defocus)) > OUT_OF_FOCUS**2:
            view = "GS" if defocus > 0 else "RS"
            text = (
                f"the {view} view is out of focus, so the frames are the GS image: focus its lens"
            )
            yield Finding(Cause.DEFOCUS, text)
    top, *_, bottom = fit.photometry.gain((8, 2)).log().mean(dim=1).tolist()
    if math.copysign(1, fit.motion.scan.sweep) * (top - bottom) > math.log(RAMP):
        yield GLOBAL_RESET

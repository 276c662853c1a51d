"""Real RS clips, beside GS images of any exposure that are summed from the true frames.

`pytest -s` prints the table of docs/results.md.
"""

from itertools import islice

import cv2
import numpy as np

from dualbr_ros import Reconstructor, Rig
from dualbr_ros.evaluate.report.tables import Table
from dualbr_ros.recordings.clips import Clip

CLIPS = "Scene1_2", "Scene7_1", "Scene12_1", "Scene15_1"
PAIRS, PERIOD_MS, TRUE_MS = 14, 50, 2  # a true frame is open for all of its interval
LINEAR = np.float32(np.linspace(0, 1, 256) ** 2.2)
DUSK_MS = [2 + 4 * (pair * 8 // PAIRS) for pair in range(PAIRS)]  # an odd count of true frames
# Each pair's GS exposure, whether that is reported, the GS camera's lag, and the least mean gain.
CASES = {
    "2 ms": ([2] * PAIRS, True, 0, -0.5),
    "6 ms": ([6] * PAIRS, True, 0, 2),
    "18 ms": ([18] * PAIRS, True, 0, 6),
    "34 ms": ([34] * PAIRS, True, 0, 6),
    "18 ms, with no trigger": ([18] * PAIRS, True, 2, 4),
    "From 2 to 30 ms": (DUSK_MS, True, 0, 3.5),
    "The same, not reported": (DUSK_MS, False, 0, 2),
    "2 ms, not reported": ([2] * PAIRS, False, 0, -4),
}


def halved(path, count):
    return [
        cv2.resize(it, (400, 400), interpolation=cv2.INTER_AREA) for it in islice(Clip(path), count)
    ]


def gains_db(rs, truth, exposures_ms, reported, lag_ms):
    """Of each middle frame over its GS image. The rig file says 18 ms."""
    reconstruct = Reconstructor(Rig.load("realbr"), preset="realtime", frames=1)
    random = np.random.default_rng(0)
    for pair, exposure_ms in enumerate(exposures_ms, 1):
        start_ms = pair * PERIOD_MS + lag_ms * (pair - PAIRS // 2)
        seen = truth[start_ms // TRUE_MS :][: exposure_ms // TRUE_MS]
        light = sum(cv2.LUT(frame, LINEAR) for frame in seen) / len(seen)
        noise = 1.5 * random.standard_normal(light.shape, np.float32)
        gs = (255 * cv2.pow(light, 1 / 2.2) + noise).round().clip(0, 255).astype(np.uint8)
        moment = reconstruct(
            gs,
            rs[pair],
            start_ms * 10**6,
            gs_exposure=exposure_ms / 1e3 if reported else None,
            rs_stamp_ns=pair * PERIOD_MS * 10**6 if lag_ms else None,
        )
        true = truth[moment.times[0] // (TRUE_MS * 10**6)]
        yield cv2.PSNR(moment.frames[0], true) - cv2.PSNR(gs, seen[len(seen) // 2])


def test_blurred_images_gain_and_with_a_reported_exposure_none_loses_much(data):
    gains = {name: [] for name in CASES}
    for clip in CLIPS:
        rs = halved(data / "realbr" / f"{clip}_rs.mp4", PAIRS + 1)
        truth = halved(data / "realbr" / f"{clip}_hs.mp4", (PAIRS + 1) * PERIOD_MS // TRUE_MS)
        for name, case in CASES.items():
            gains[name] += gains_db(rs, truth, *case[:3])
    rows = [[name, f"{np.mean(own):.1f}", f"{min(own):.1f}"] for name, own in gains.items()]
    print("", Table(["GS exposure", "Gain, dB", "Worst pair"], rows), sep="\n")
    for name, (_, reported, _, least_db) in CASES.items():
        assert np.mean(gains[name]) > least_db, name
        assert min(gains[name]) > -1.5 or not reported, name

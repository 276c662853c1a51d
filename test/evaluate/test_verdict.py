import numpy as np
import pytest

from dualbr_ros.evaluate.scoring import Outcome
from dualbr_ros.evaluate.verdict import Evidence, is_moving, verdict
from dualbr_ros.reconstruct.findings import Cause, Finding


def judged(explained=20, moving=20, cause=None, psnr=30.0):
    evidence = Evidence()
    for n in range(20):
        findings = [Finding(cause, f"text {n}")] if cause and n >= 15 else []
        outcome = Outcome("m", None, [], None, None, n < explained, findings, n < moving)
        evidence.add(n, [outcome])
    results = {"m": {"psnr": psnr}, "blurred": {"psnr": 25.0}}
    return verdict("m", 20, [evidence], results, failures=0, simulated=False), evidence


@pytest.mark.parametrize(
    ("case", "level", "rig_fits"),
    [
        ({}, "good", True),
        ({"cause": Cause.GPU}, "good", True),
        ({"moving": 2}, "good", None),
        ({"moving": 0, "psnr": 24.9}, "good", None),
        ({"explained": 16}, "doubtful", True),
        ({"cause": Cause.IMU}, "doubtful", True),
        ({"explained": 9}, "bad", None),
        ({"cause": Cause.SCAN}, "bad", False),
        ({"cause": Cause.LINE_DELAY}, "bad", False),
        ({"cause": Cause.STAMP_OFFSET}, "bad", False),
        ({"psnr": 22.0}, "bad", True),
    ],
)
def test_the_verdict_follows_the_evidence(case, level, rig_fits):
    found, _ = judged(**case)
    assert (found["level"], found["rig_fits"]) == (level, rig_fits)


def test_a_finding_is_told_once_with_its_count_and_its_latest_words():
    (finding,) = judged(cause=Cause.SCAN)[1].findings.values()
    assert (finding["first_pair"], finding["pairs"], finding["text"]) == (15, 5, "text 19")


def test_blur_is_speed_times_exposure():
    velocity = np.full((48, 64, 2), 300, np.float32)
    assert is_moving(velocity, 0.018)
    assert not is_moving(velocity, 0.002)

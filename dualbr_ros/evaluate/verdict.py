"""Whether reconstruction worked on a recording, as far as can be told without truth."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dualbr_ros.evaluate.scoring import BLURRED, Outcome
from dualbr_ros.reconstruct.findings import Cause
from dualbr_ros.reconstruct.solution import Solution
from dualbr_ros.reconstruct.state.evidence import MAX_TRACE_S

GOOD, DOUBTFUL, BAD = "good", "doubtful", "bad"
MAX_SUSPECTS = 3  # recordings whose inputs are named
ALMOST_ALL, MOST = 0.95, 0.5  # shares of the pairs
MIN_MOTION_PX = 3.0  # over a tenth of the image; with less, a wrong timing would not show
TIE_DB = 0.5  # where the GS images are sharp, the frames can only equal them
MIN_MOVING_PAIRS = 8  # explained ones, before the absence of a finding vouches for the rig file
OF_THE_RIG_FILE = (
    Cause.SCAN,
    Cause.LINE_DELAY,
    Cause.START_DELAY,
    Cause.STAMP_OFFSET,
    Cause.LAYOUT,
)
HEADLINES = {
    GOOD: "Reconstruction worked.",
    DOUBTFUL: "Reconstruction worked, but something needs a look.",
    BAD: "Something needs fixing before you rely on the frames.",
}
OF_THE_OTHERS = (
    "The others only repeat the blurred input: see whether a view is covered, dark or saturated "
    "in the worst pairs."
)
REMEDY_FOR_THE_RIG = (
    "Check that both cameras see the same scene, and that triggered and the stamp keys are right, "
    "then fit the rig file with dualbr calibrate."
)


@dataclass
class Evidence:
    """What each method said of a recording's pairs. Findings are kept by method and cause."""

    explained: Counter[str] = field(default_factory=Counter)
    moving: Counter[str] = field(default_factory=Counter)
    findings: dict[tuple[str, Cause], dict[str, Any]] = field(default_factory=dict)

    def add(self, number: int, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            self.explained[outcome.method] += outcome.explained
            self.moving[outcome.method] += outcome.shows_timing
            for cause, text in {each.cause: each.text for each in outcome.findings}.items():
                new = {"method": outcome.method, "cause": cause.value, "first_pair": number}
                entry = self.findings.setdefault((outcome.method, cause), new | {"pairs": 0})
                entry |= {"pairs": entry["pairs"] + 1, "text": text}


def shows_timing(solution: Solution) -> bool:
    """Whether it has motion enough, and neighbours near enough, for the checks of the rig."""
    speeds = np.linalg.norm(solution.velocity[::8, ::8], axis=2)
    first_ns, last_ns = solution.measurement.span_ns  # sharp images show it by their skew
    moving = np.percentile(speeds, 90) * (last_ns - first_ns) / 1e9 >= MIN_MOTION_PX
    return bool(moving) and solution.measurement.rig.frame_period <= MAX_TRACE_S


def verdict(
    method: str,
    pairs: int,
    evidence: Sequence[Evidence],
    results: Mapping[str, Mapping[str, Any]],
    *,
    failures: int,
    simulated: bool,
    suspects: Sequence[str] = (),
) -> dict[str, Any]:
    """The verdict on one method over some recordings, of which `failures` ended early.

    `suspects` names the inputs of those in which most pairs were not explained.
    """
    explained = sum(each.explained[method] for each in evidence)
    moving = sum(each.moving[method] for each in evidence)
    causes = {cause for each in evidence for by, cause in each.findings if by == method}
    share = explained / max(pairs, 1)
    rig_fits, on_the_rig = _on_the_rig(causes, share, moving, simulated)
    lines = [_on_the_pairs(explained, pairs), *_on_the_inputs(suspects), on_the_rig]
    ours, blurred = (results.get(name, {}).get("psnr") for name in (method, BLURRED))
    if harmful := ours is not None and blurred is not None and moving and ours < blurred - TIE_DB:
        lines.append("The frames are further from the truth than the blurred input is.")
    if rig_fits is False or share < MOST or harmful:
        level = BAD
    else:
        level = (
            DOUBTFUL if share < ALMOST_ALL or failures or suspects or causes - {Cause.GPU} else GOOD
        )
    return {
        "level": level,
        "explained_pairs": explained,
        "rig_fits": rig_fits,
        "text": [HEADLINES[level], *lines],
    }


def _on_the_pairs(explained: int, pairs: int) -> str:
    line = f"{explained} of {pairs} pairs were explained: one motion accounts for both images."
    return line + f" {OF_THE_OTHERS}" * (explained < pairs)


def _on_the_inputs(suspects: Sequence[str]) -> list[str]:
    lines = [
        f"An input may be the wrong one. Check that {views} were recorded together."
        for views in suspects[:MAX_SUSPECTS]
    ]
    more = len(suspects) - MAX_SUSPECTS
    return lines + [f"So may one of {more} more, in the table of recordings."] * (more > 0)


def _on_the_rig(
    causes: set[Cause], share: float, moving: int, simulated: bool
) -> tuple[bool | None, str]:
    """Whether the rig file fits, or None if the footage cannot tell, and that in words."""
    if wrong := [cause.value for cause in OF_THE_RIG_FILE if cause in causes]:
        return False, f"The rig file does not fit: correct its {' and '.join(wrong)}, as below."
    if simulated:
        return True, "The rig file fits, as the simulated cameras were made from it."
    if share < MOST:
        return None, f"The rig file may not fit. {REMEDY_FOR_THE_RIG}"
    if moving < MIN_MOVING_PAIRS:
        return None, (
            f"Whether the rig file fits is not known, as that takes {MIN_MOVING_PAIRS} moving "
            f"pairs at most {MAX_TRACE_S:g} s apart, and there are {moving}. "
            "Record the rig swinging to and fro."
        )
    return True, "The rig file fits: nothing in the moving pairs contradicts its timing."

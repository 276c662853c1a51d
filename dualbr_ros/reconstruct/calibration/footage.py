"""Choosing the pairs that say most about a rig: runs of them with texture and motion."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.reconstruct.measurement import Measurement, follows
from dualbr_ros.reconstruct.physics.level import fitted

MAX_READ, MAX_KEPT, LEAST = 12_000, 200, 4  # pairs
RUNS, RUN = 8, 6  # that are chosen, and the pairs in each
SIDE, THUMBNAIL = 360, 48  # pixels: what is kept of a GS image, and what it is judged by
LEAST_DETAIL = 1.5  # levels from one pixel of a thumbnail to the next; noise alone leaves less
MOVING_SHARE = 0.1  # of the image has to change by more than its detail, so a passer-by will do


def choose(pairs: Iterable[Measurement]) -> list[Measurement]:
    """Runs from all through the moving part of the footage, at the size that the solver needs."""
    kept: list[Measurement] = []
    seen = textured = 0
    before, before_ns = np.zeros(()), None
    for pair in islice(pairs, MAX_READ):
        gs, rs = (_thumbnail(np.asarray(image)) for image in (pair.gs, pair.rs))
        if follows(pair.rig, before_ns, pair.stamp_ns):
            detail = [np.hypot(*np.gradient(each)).mean() for each in (gs, rs)]
            seen, textured = seen + 1, textured + (min(detail) > LEAST_DETAIL)
            moved = np.quantile(np.abs(gs - before), 1 - MOVING_SHARE) > detail[0]
            if moved and min(detail) > LEAST_DETAIL:
                kept.append(_small(pair))
        before, before_ns = gs, pair.stamp_ns
        if len(kept) == MAX_KEPT:
            break
    if len(kept) < LEAST:
        raise InputError(_why_too_few(seen, textured, len(kept)))
    starts = np.linspace(0, max(len(kept) - RUN, 0), RUNS).round().astype(int)
    return [kept[i] for i in np.unique(starts[:, None] + np.arange(RUN)) if i < len(kept)]


def _thumbnail(image: np.ndarray) -> np.ndarray:
    """Grey, and stretched a little if it is dark, as a short exposure is."""
    small = cv2.resize(grey(image), (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    return small * np.float32(np.clip(100 / (small.mean() + 1), 1, 3))


def _small(pair: Measurement) -> Measurement:
    gs, rs = np.asarray(pair.gs), np.asarray(pair.rs)
    factor = fitted(gs.shape[:2], SIDE)[0] / len(gs)
    gs_small, rs_small = (
        cv2.resize(each, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        for each in (gs, rs)
    )
    return replace(pair.with_rs(rows=pair.rig.rs.rows or len(rs)), gs=gs_small, rs=rs_small)


def _why_too_few(seen: int, textured: int, moving: int) -> str:
    if seen < LEAST:
        return f"the footage is too short: {seen} pairs follow on from another, and {LEAST} have to"
    if textured < LEAST:
        return (
            f"the footage is featureless: both views have texture in {textured} of {seen} pairs: "
            "uncover and focus the lenses, and aim at a lit scene with detail"
        )
    return (
        f"the footage is too still: {moving} of {seen} pairs show motion: swing the rig to and "
        "fro, briskly"
    )

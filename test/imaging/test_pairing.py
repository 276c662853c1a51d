"""One set of tests for both kinds of pairing: without ROS, and through `message_filters`."""

import numpy as np
import pytest

from dualbr_ros.imaging import pairing
from dualbr_ros.imaging.rig import Rig

MS = 1_000_000


@pytest.fixture(params=["plain", "message_filters"])
def make(request):
    kind = pairing.StampPairing
    if request.param == "message_filters":
        pytest.importorskip("message_filters", reason="message_filters comes only with ROS")
        from dualbr_ros.nodes.reconstruct.pairing import FilterPairing as kind

    def make(gs_offset=0.0, rs_offset=0.0, **options):
        gs = {"exposure": 0.01, "stamp_offset": gs_offset}
        rs = {"exposure": 0.001, "line_delay": 1e-5, "stamp_offset": rs_offset}
        return kind(Rig(version=1, frame_period=0.04, gs=gs, rs=rs), **options)

    return make


def feed(pairer, arrivals):
    """Arrivals read like "g0 r2", in ms. Gives the pairs in that form."""
    views = {"g": "gs", "r": "rs"}
    matches = [
        pairer.add(views[name[0]], round(float(name[1:]) * MS), name) for name in arrivals.split()
    ]
    pairer.finish()
    return " ".join(f"{match.gs}+{match.rs}" for found in matches for match in found)


@pytest.mark.parametrize(
    ("arrivals", "pairs", "unpaired"),
    [
        pytest.param("g0 r1 r39 g40", "g0+r1 g40+r39", {}, id="either view first"),
        pytest.param("g0 g40 g80 r0 r40 r80", "g0+r0 g40+r40 g80+r80", {}, id="one view lags"),
        pytest.param(
            "g0 r0 g40 g80 r80", "g0+r0 g80+r80", {("gs", pairing.NO_PARTNER): 1}, id="lost frame"
        ),
        pytest.param(
            "r0 r40 r80 g80", "g80+r80", {("rs", pairing.NOT_STARTED): 2}, id="late start"
        ),
        pytest.param("g0 r0 g40 g80", "g0+r0", {("gs", pairing.STOPPED): 2}, id="early end"),
        pytest.param("g0 g0 r0 r0", "g0+r0", {(v, pairing.REPEATED): 1 for v in ("gs", "rs")}),
        pytest.param(
            "g900 r900 g940 g0 r0 g40 r40",
            "g900+r900 g0+r0 g40+r40",
            {("gs", pairing.STEPPED_BACK): 1},
            id="step back",
        ),
        pytest.param(
            "g900 g940 g0 r900 r940 r0", "g900+r900 g940+r940 g0+r0", {}, id="lag over a step back"
        ),
    ],
)
def test_pairs_are_found_and_the_rest_is_counted_by_cause(make, arrivals, pairs, unpaired):
    pairer = make()
    assert feed(pairer, arrivals) == pairs
    assert pairer.unpaired == unpaired


def test_the_slop_is_just_under_a_quarter_of_the_period_unless_given(make):
    assert feed(make(), "g0 r9.999999 g40 r50") == "g0+r9.999999"
    assert feed(make(slop=0.002), "g0 r3 g40 r41") == "g40+r41"


def test_the_nearest_image_wins(make):
    assert feed(make(), "r95 r99 r104 g100") == "g100+r99"


def test_offsets_take_both_stamps_to_the_start_of_the_exposure(make):
    pairer = make(gs_offset=-0.03, rs_offset=0.05)
    assert pairer.add("gs", 130 * MS, "gs") == []
    (match,) = pairer.add("rs", 51 * MS, "rs")
    assert (match.gs, match.rs, match.stamp_ns, match.skew_ns) == ("gs", "rs", 100 * MS, 1 * MS)
    assert feed(make(gs_offset=-1, rs_offset=-1), "g0 r0") == "g0+r0"


def test_only_the_newest_images_wait(make):
    assert feed(make(depth=2), "g0 g40 g80 r0 r40 r80") == "g40+r40 g80+r80"


def test_a_full_queue_does_not_block_the_images_after_a_step_back(make):
    assert feed(make(depth=2), "g800 g840 g880 g0 r0") == "g0+r0"


@pytest.mark.parametrize("seed", range(5))
def test_with_jitter_loss_and_lag_every_whole_pair_is_found_and_no_other(make, seed):
    random, pairer = np.random.default_rng(seed), make()
    kept = {view: set(np.flatnonzero(random.random(300) > 0.2)) for view in pairing.VIEWS}
    arrivals = sorted(
        (number + lag, view, int(number % 100 * 40 * MS + random.uniform(1, 9) * MS), number)
        for view, lag in zip(pairing.VIEWS, random.uniform(0, 5, 2), strict=True)
        for number in kept[view]
    )
    matches = [match for _, *arrival in arrivals for match in pairer.add(*arrival)]
    pairer.finish()
    whole = sorted(kept["gs"] & kept["rs"])
    assert [(match.gs, match.rs) for match in matches] == list(zip(whole, whole, strict=True))
    assert 2 * len(matches) + pairer.unpaired.total() == len(arrivals)


@pytest.mark.parametrize("rs_ms", [100, 130], ids=["the start", "the GS image's stamp"])
def test_a_stamp_at_the_end_goes_back_by_that_images_exposure(make, rs_ms):
    pairer = make()
    pairer.rig = pairer.rig.changed(gs={"stamp": "end"}, rs={"stamp": "end"})
    pairer.add("gs", 130 * MS, "gs", 0.03)
    timing = {"gs_exposure": 0.03, "rs_exposure": 0.002, "rs_stamp_ns": None}
    assert pairer.add("rs", rs_ms * MS, "rs", 0.002) == [
        pairing.Partners("gs", "rs", 100 * MS, 0, timing)
    ]

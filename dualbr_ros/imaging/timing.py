"""From an image's header stamp to the start of its exposure, and back."""

from typing import Literal, TypedDict

from dualbr_ros.imaging.rig import STAMP_SHARE, Rig

View = Literal["gs", "rs"]


class Timing(TypedDict, total=False):
    """What is known of one pair beyond the rig, as the keywords of a `Reconstructor`."""

    gs_exposure: float | None
    rs_exposure: float | None
    rs_stamp_ns: int | None


def stamp_offset_ns(rig: Rig, view: View) -> int:
    """What to add to a header stamp of this view to get the instant that it marks."""
    return round(getattr(rig, view).stamp_offset * 1e9)


def start_offset_ns(rig: Rig, view: View, exposure: float | None = None) -> int:
    """What to add to a header stamp to get `stamp_ns`, or without a trigger `rs_stamp_ns`.

    An unknown exposure is taken for the rig's.
    """
    camera = getattr(rig, view)
    share = 0 if view == "rs" and rig.triggered else STAMP_SHARE[camera.stamp]
    return stamp_offset_ns(rig, view) - round(share * (exposure or camera.exposure) * 1e9)


def header_stamps_ns(rig: Rig, stamp_ns: int, timing: Timing) -> tuple[int, int]:
    """The stamps that this rig's GS and RS cameras would give to a pair."""
    gs_ns = stamp_ns - start_offset_ns(rig, "gs", timing.get("gs_exposure"))
    if rig.triggered:
        return gs_ns, gs_ns + stamp_offset_ns(rig, "gs") - stamp_offset_ns(rig, "rs")
    rs_ns = stamp_ns if (own_ns := timing.get("rs_stamp_ns")) is None else own_ns
    return gs_ns, rs_ns - start_offset_ns(rig, "rs", timing.get("rs_exposure"))


def assuming(rig: Rig, gs_exposure: float, rs_exposure: float) -> Rig:
    """The rig with the exposures of the settings, where those are not 0."""
    given = {"gs": gs_exposure, "rs": rs_exposure}
    return rig.changed(**{view: {"exposure": each} for view, each in given.items() if each})

"""Local bundle adjustment, by COLMAP on Ceres. Its size is bounded, whatever the map's."""

import numpy as np

from dualbr_ros.perception.slam import colmap, geometry
from dualbr_ros.perception.slam.colmap import pycolmap
from dualbr_ros.perception.slam.map import Map
from dualbr_ros.perception.slam.mapping import MAX_ERROR_PX

FREE_KEYFRAMES = 6
HELD_KEYFRAMES = 8  # further ones that tie the window to the rest of the map
MIN_HELD = 2  # fewer would leave the scale free
ITERATIONS = 4  # a keyframe stays in the window for several rounds


def adjust(map_: Map, index: int, focal_px: float) -> None:
    """Refine a keyframe, its neighbours and their landmarks, and drop what then disagrees."""
    window = map_.covisible(map_.keyframes[index], FREE_KEYFRAMES + HELD_KEYFRAMES)
    free = sorted(window[:FREE_KEYFRAMES])
    while len(window) - len(free) < MIN_HELD and len(free) > 1:
        free.pop(0)
    free = [each for each in free if each != 0]  # the first keyframe is the origin
    landmarks = map_.seen_from(free)
    sightings = np.concatenate([map_.keyframes[each].seen for each in window] or [landmarks])
    landmarks = np.intersect1d(landmarks, _repeated(sightings))
    if len(landmarks):
        _solve(map_, window, free, landmarks, focal_px)
    for each in window:
        keyframe = map_.keyframes[each]
        rays, seen = keyframe.features.rays[keyframe.matched], keyframe.seen
        errors = geometry.misses(keyframe.world_from_camera, map_.positions[seen], rays)
        for landmark in seen[~(errors * focal_px < MAX_ERROR_PX)].tolist():
            map_.forget(each, landmark)


def _repeated(values: np.ndarray) -> np.ndarray:
    values, counts = np.unique(values, return_counts=True)
    return values[counts > 1]


def _solve(
    map_: Map, window: list[int], free: list[int], landmarks: np.ndarray, focal_px: float
) -> None:
    model, config = pycolmap.Reconstruction(), pycolmap.BundleAdjustmentConfig()
    model.add_camera_with_trivial_rig(colmap.camera(focal_px))
    for index in window:
        keyframe = map_.keyframes[index]
        image = pycolmap.Image(str(index), keyframe.features.rays * focal_px, 1, index)
        model.add_image_with_trivial_frame(image, colmap.to_rigid(keyframe.world_from_camera))
        config.add_image(index)
        if index not in free:
            config.set_constant_rig_from_world_pose(index)
    inside, ids = set(window), []
    for landmark, position in zip(landmarks.tolist(), map_.positions[landmarks], strict=True):
        observers = map_.observers[landmark].items()
        track = [pycolmap.TrackElement(*each) for each in observers if each[0] in inside]
        ids.append(model.add_point3D(position, pycolmap.Track(track)))

    options = pycolmap.BundleAdjustmentOptions()
    options.refine_focal_length = options.refine_extra_params = options.print_summary = False
    options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    options.ceres.solver_options.max_num_iterations = ITERATIONS
    pycolmap.create_default_bundle_adjuster(options, config, model).solve()

    map_.positions[landmarks] = [model.point3D(each).xyz for each in ids]
    for index in free:
        pose = model.image(index).cam_from_world()
        map_.keyframes[index].world_from_camera = colmap.from_rigid(pose)

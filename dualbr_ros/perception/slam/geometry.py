"""Points, rays and poses. Transforms are 4×4, points N×3, and rays N×2: (x/z, y/z)."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from dualbr_ros.imaging.rotation import best_rotation, unit_rays


def rigid(turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation(turn), shift
    return pose


def rotation(vector: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.Rodrigues(vector)[0])


def rotation_vector(pose: np.ndarray) -> np.ndarray:
    return np.asarray(Rotation.from_matrix(pose[:3, :3]).as_rotvec())


def angle_of(similarity: np.ndarray) -> float:
    """By how many radians it turns."""
    cosine = (np.trace(similarity[:3, :3]) / scale_of(similarity) - 1) / 2
    return float(np.arccos(np.clip(cosine, -1, 1)))


def transform(b_from_a: np.ndarray, points_in_a: np.ndarray) -> np.ndarray:
    return points_in_a @ b_from_a[:3, :3].T + b_from_a[:3, 3]


def in_camera(world_from_camera: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points in the optical frame of one pose, or of one pose each."""
    offsets, axes = points - world_from_camera[..., :3, 3], world_from_camera[..., :3, :3]
    return offsets @ axes if axes.ndim == 2 else np.einsum("ni,nij->nj", offsets, axes)


def project(world_from_camera: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The rays to these points. NaN for those behind the camera."""
    local = in_camera(world_from_camera, points)
    return local[:, :2] / np.where(local[:, 2:] > 0, local[:, 2:], np.nan)


def misses(world_from_camera: np.ndarray, points: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The reprojection errors, in focal lengths. NaN for points behind the camera."""
    return np.hypot(*(project(world_from_camera, points) - rays).T)


def triangulate(
    world_from_a: np.ndarray, rays_a: np.ndarray, world_from_b: np.ndarray, rays_b: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the points midway between two cameras' rays, their parallax and their worse miss."""
    a, b = unit_rays(rays_a) @ world_from_a[:3, :3].T, unit_rays(rays_b) @ world_from_b[:3, :3].T
    baseline = world_from_b[:3, 3] - world_from_a[:3, 3]
    cosine = np.sum(a * b, axis=1)
    sine_squared = np.maximum(1 - cosine**2, 1e-12)
    along_a = (a @ baseline - cosine * (b @ baseline)) / sine_squared
    along_b = (cosine * (a @ baseline) - b @ baseline) / sine_squared
    middle = world_from_a[:3, 3] + (baseline + along_a[:, None] * a + along_b[:, None] * b) / 2
    errors = misses(world_from_a, middle, rays_a), misses(world_from_b, middle, rays_b)
    return middle, np.arctan2(np.sqrt(sine_squared), cosine), np.maximum(*errors)


def similarity_between(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The rotation, scale and shift that bring points nearest to others (Umeyama's method)."""
    a, b = source - source.mean(axis=0), target - target.mean(axis=0)
    rotation = best_rotation(a, b)
    target_from_source = np.eye(4)
    target_from_source[:3, :3] = rotation * np.sum(b * (a @ rotation.T)) / max(np.sum(a**2), 1e-30)
    target_from_source[:3, 3] = np.mean(target - transform(target_from_source, source), axis=0)
    return target_from_source


def similarity_moving(pose: np.ndarray, to: np.ndarray, scale: float) -> np.ndarray:
    """The similarity that carries a pose to another, and scales its surroundings."""
    return to @ np.diag([scale, scale, scale, 1]) @ np.linalg.inv(pose)


def scale_of(similarity: np.ndarray) -> float:
    return float(np.linalg.norm(similarity[:3, 0]))


def moved(new_from_old: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """A rigid pose, carried along by a similarity."""
    pose = new_from_old @ pose
    pose[:3, :3] /= scale_of(new_from_old)
    return pose


def stretched(pose: np.ndarray, factor: float) -> np.ndarray:
    """A pose in another unit of length."""
    pose = pose.copy()
    pose[..., :3, 3] *= factor
    return pose

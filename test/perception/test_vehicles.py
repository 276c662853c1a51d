"""Vehicles before a camera at rest, and moving cameras that could be mistaken for one."""

import cv2
import numpy as np
import pytest

from dualbr_ros.perception.segmentation import MotionSegmenter, score_masks
from dualbr_ros.perception.segmentation.labels import match_ids

WIDTH, HEIGHT, PERIOD_NS = 256, 192, 50_000_000
BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def texture(random, width, height, contrast=45):
    layers = (
        cv2.resize(random.normal(size=(height // side + 2, width // side + 2, 3)), (width, height))
        for side in (3, 8, 24)
    )
    return (120 + contrast * sum(layers)).clip(0, 255).astype(np.uint8)


def vehicle(random, length, height, plain):
    """Its side. A `plain` one has stripes along it, and detail only at its doors."""
    side = texture(random, length, height)
    if plain:
        stripes = np.repeat(random.integers(40, 230, (height // 12 + 1, 1, 3)), 12, 0)[:height]
        between = np.arange(length) % 110 > 45
        side[:, between] = stripes
    return side


def passing(random, vehicles, count, shake_px=0.0):
    """Each vehicle is its side, where it starts, its speed, its top, and its foreshortening."""
    street = texture(random, WIDTH, HEIGHT)
    for index in range(count):
        image, labels = street.copy(), np.zeros((HEIGHT, WIDTH), np.uint16)
        for number, (side, start, speed, top, slant) in enumerate(vehicles, 1):
            along = [[1, 0, -start - speed * index], [0, 1, -top], [0, 0, 1]]
            side_from_image = along @ np.array([[1, 0, 0], [0, 1, 0], [-slant / WIDTH, 0, 1]])
            drawn, cover = (
                cv2.warpPerspective(each, side_from_image, (WIDTH, HEIGHT), flags=BACKWARDS)
                for each in (side, np.ones(side.shape[:2], np.uint8))
            )
            image[cover > 0], labels[cover > 0] = drawn[cover > 0], number
        shift = np.column_stack([np.eye(2), random.uniform(-shake_px, shake_px, 2)])
        image = cv2.warpAffine(image, shift, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)
        yield noisy(random, image), labels


def noisy(random, image):
    return (image + random.normal(0, 1.5, image.shape)).clip(0, 255).astype(np.uint8)


def segmented(footage):
    """The mean IoU, and for each vehicle the ids that it has had."""
    segment, scores, partners = MotionSegmenter(), [], set()
    for index, (image, true) in enumerate(footage):
        labels = segment(image, index * PERIOD_NS)
        if index >= 2:
            scores += score_masks(labels, true)
        partners.update((theirs, ours) for theirs, (ours, _) in match_ids(true, labels).items())
        partners.update((0, each) for each in np.unique(labels[labels > 0]).tolist())
    ids = {true: {ours for each, ours in partners if each == true} for true, _ in partners}
    return np.mean(scores), ids


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("speed", "plain", "slant", "shake_px"),
    [(14, False, 0, 0), (14, False, 0.1, 0.2), (-40, True, 0.25, 0)],
    ids=["a truck", "a truck from a hand", "a striped train at an angle"],
)
def test_a_vehicle_that_fills_the_view_from_the_start_has_one_mask(
    seed, speed, plain, slant, shake_px
):
    random = np.random.default_rng(seed)
    truck = vehicle(random, 1200, 160, plain), -300, speed, 0, slant
    iou, ids = segmented(passing(random, [truck], 10, shake_px))
    assert iou > 0.75
    assert ids == {0: {1}, 1: {1}}


@pytest.mark.parametrize("seed", [0, 1])
def test_a_near_car_and_a_far_one_each_keep_an_id_while_the_view_fills(seed):
    random = np.random.default_rng(seed)
    far = vehicle(random, 70, 40, False), 10, 5, 15, 0
    near = vehicle(random, 700, 120, False), 330, -32, 72, 0
    iou, ids = segmented(passing(random, [far, near], 14))
    assert iou > 0.65
    assert ids == {0: {1, 2}, 1: {1}, 2: {2}}


def test_a_vehicle_may_hide_all_of_the_scenery_for_a_while():
    random = np.random.default_rng(0)
    bus = vehicle(random, 500, HEIGHT, False), 260, -36, 0, 0
    iou, ids = segmented(passing(random, [bus], 18))
    assert iou > 0.7
    assert ids == {0: {1}, 1: {1}}


def test_a_near_vehicle_may_hide_the_ground_from_the_start():
    random = np.random.default_rng(0)
    truck = vehicle(random, 700, 150, False), -300, 12, 42, 0
    iou, ids = segmented(passing(random, [truck], 6))
    assert iou > 0.75
    assert ids == {0: {1}, 1: {1}}


def test_the_ground_before_a_distant_backdrop_is_no_vehicle():
    """As from a train's window."""
    random, segment = np.random.default_rng(0), MotionSegmenter()
    world = texture(random, 2 * WIDTH, HEIGHT)
    rows, columns = np.indices((HEIGHT, WIDTH), np.float32)
    for index in range(6):
        image = cv2.remap(world, columns + index * (rows - 90).clip(0) / 12, rows, cv2.INTER_LINEAR)
        assert not segment(noisy(random, image), index * PERIOD_NS).any()


@pytest.mark.parametrize("motion", ["turns after a rest", "drives", "turns, with a caption"])
def test_a_part_that_moves_with_the_camera_is_not_taken_for_the_scenery(motion):
    random, segment = np.random.default_rng(0), MotionSegmenter()
    world, attached = texture(random, 2 * WIDTH, 2 * HEIGHT), texture(random, WIDTH, HEIGHT)
    part = np.s_[:20, :120] if "caption" in motion else np.s_[-30:, :]
    for index in range(8):
        zoom = 1.06**index if motion == "drives" else 1
        pan = {"drives": 0, "turns after a rest": 9 * max(index - 2, 0)}.get(motion, 9 * index)
        view = [[zoom, 0, WIDTH * (0.5 - zoom) + pan], [0, zoom, HEIGHT * (0.5 - zoom)]]
        image = cv2.warpAffine(world, np.array(view), (WIDTH, HEIGHT))
        image[part] = attached[part]
        labels = segment(noisy(random, image), index * PERIOD_NS)
        labels[part] = 0
        assert (labels > 0).mean() < 0.08


@pytest.mark.parametrize("first_px", [0, 4], ids=["from rest", "after a pause"])
def test_a_hand_that_gathers_speed_does_not_set_the_room_in_motion(first_px):
    random, segment = np.random.default_rng(0), MotionSegmenter()
    room = texture(random, 2 * WIDTH, HEIGHT)
    steps_px = [*[first_px] * 5, 0, 0, *np.arange(0.3, 6, 0.4)]
    for index, pan in enumerate(np.cumsum(steps_px)):
        image = cv2.warpAffine(room, np.array([[1, 0, -pan], [0, 1, 0]]), (WIDTH, HEIGHT))
        assert not segment(noisy(random, image), index * PERIOD_NS).any()


def test_a_plain_sky_and_road_lines_give_no_instance():
    """A drive along a bend, whose lines look as if they stood still in the image."""
    random, segment = np.random.default_rng(0), MotionSegmenter()
    hills, asphalt = texture(random, 2 * WIDTH, 40), texture(random, 1024, 1024, contrast=2)
    for radius in (400, 416, 436):
        cv2.circle(asphalt, (512, 512), radius, (250, 250, 250), 1, cv2.LINE_AA)
    asphalt[np.hypot(*(np.indices((1024, 1024)) - 512)) > 440] = 0
    ground = np.where(asphalt, asphalt, texture(random, 1024, 1024))
    rays = np.mgrid[6 : HEIGHT - 84, -WIDTH // 2 : WIDTH // 2][::-1] / 200
    for index in range(12):
        angle, (across, ahead) = 0.012 * index, (8 * rays[0] / rays[1], 8 / rays[1])
        place = 512 + 512j + (426 + across + 1j * ahead) * np.exp(1j * angle)
        image = np.full((HEIGHT, WIDTH, 3), 235, np.uint8)
        image[90:] = cv2.remap(ground, place.real.astype("f4"), place.imag.astype("f4"), 1)
        shift = np.array([[1, 0, 200 * angle - 100], [0, 1, 0]])
        image[60:100] = cv2.warpAffine(hills, shift, (WIDTH, 40))
        assert (segment(noisy(random, image), index * PERIOD_NS) > 0).mean() < 0.01

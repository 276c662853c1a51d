"""The page in a real browser, with frames whose quality is known."""

import shutil
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from dualbr_ros.config import config_path
from dualbr_ros.evaluate.report import PAGE, write_report
from dualbr_ros.evaluate.scene import SceneEvaluation
from dualbr_ros.evaluate.scoring import Outcome
from dualbr_ros.evaluate.tasks import Percept
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.health import Health
from dualbr_ros.recordings.recording import Pair, Truth

RIG = Rig.load(config_path("rigs/sim.yaml"))
HOSTILE = "</script><img src=x onerror=\"window.ran=1\"> & {{ 7*7 }} 'é'"
ERRORS = (2, 1, 8, 4)  # of each pair's frames, in levels
BLURRED_LEVEL = 40


def evaluate(view, name, *, methods=("physics",), with_truth=True, **options):
    scene = SceneEvaluation(name, RIG, metrics=["ssim"], **options)
    labels = (view()[..., 0] > 200).astype(np.uint16)
    for number, error in enumerate(ERRORS):
        times = RIG.frame_times_ns(number * 50_000_000, 3)
        true = np.stack([view(20 * number + 5 * k) for k in range(3)])
        truth = tuple(map(Truth, times, true)) if with_truth else ()
        pair = Pair(np.full_like(view(), BLURRED_LEVEL), view(), number * 50_000_000, truth)
        frames, sure = true + np.uint8(error), np.ones(labels.shape, np.float32)
        scene.add(
            pair,
            [
                Outcome(each, frames + np.uint8(9 * i), times, sure, 0.1)
                for i, each in enumerate(methods)
            ],
        )
        pose = np.eye(4)
        pose[:2, 3] = number, number**2
        scene.add_percepts({methods[0]: Percept(view()[..., 1].astype("f4"), labels, pose)})
    return scene.result()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report, and fails if it has an error or asks for anything but itself."""

    @contextmanager
    def show(*scenes, **options):
        write_report(tmp_path, scenes)
        with browser.new_page(**{"reduced_motion": "reduce"} | options) as page:
            problems, requests = [], []
            page.set_default_timeout(120_000)
            page.on("pageerror", lambda error: problems.append(error.message))
            page.on("console", lambda message: problems.append(message.text))
            page.on("request", lambda request: requests.append(request.url))
            page.goto((tmp_path / PAGE).as_uri())
            page.locator("#play", has_text="P").wait_for()
            yield page
            assert problems == []
            assert [url for url in requests if not url.startswith("data:")] == [page.url]

    return show


def pixels(page, canvas):
    read = "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"
    rgba = np.array(page.locator(canvas).evaluate(read), np.uint8).reshape(-1, 64, 4)
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY).astype(float)


def alike(shown, image):
    return abs(shown - cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)).mean() < 4  # JPEG


def test_the_viewer_shows_the_instant_of_the_slider_and_wipes_at_the_divider(show, view):
    with show(evaluate(view, "run")) as page:
        page.fill("#time", "5")
        assert page.inner_text("#clock") == "pair 1 · frame 3 · 15.0 ms"
        assert alike(pixels(page, "[data-name=truth] canvas"), view(30))
        assert "48.1 dB (+" in page.inner_text("[data-name=physics]")
        page.fill("#divider", "0.25")
        wipe = pixels(page, "#wipe canvas")
        assert abs(wipe[:, :16] - BLURRED_LEVEL).max() <= 1
        assert alike(wipe[:, 16:], view(30)[:, 16:])
        # Four pairs of three frames, with a line between pairs.
        profile = pixels(page, "#profiles figure:last-child canvas")
        assert len(profile) == 15
        assert alike(profile[6:7], view(30)[24:25])


def test_the_worst_pairs_come_first_and_open_in_the_viewer(show, view):
    with show(evaluate(view, "run")) as page:
        worst = page.locator("#worst button")
        expected = ["Pair 2 · 30.1 dB", "Pair 3 · 36.1 dB", "Pair 0 · 42.1 dB", "Pair 1 · 48.1 dB"]
        assert worst.all_inner_texts() == expected
        worst.first.click()
        page.locator("#clock", has_text="pair 2").wait_for()
        assert alike(pixels(page, "[data-name=truth] canvas"), view(40))
        assert "39.10" in page.inner_text("#figures table")


def test_it_plays_from_the_chosen_pair_with_depth_masks_and_the_path_on_a_phone(show, view):
    phone = {"viewport": {"width": 390, "height": 800}, "reduced_motion": "no-preference"}
    with show(evaluate(view, "run", with_truth=False, clip_start=2), **phone) as page:
        page.locator("#clock", has_text="pair 3").wait_for()
        assert page.get_attribute("#time", "max") == "5"
        assert page.locator("[data-name=truth], #subsets").count() == 0
        assert all(
            pixels(page, f"[data-name={name}] canvas").std() > 9 for name in ("depth", "masks")
        )
        assert len(page.get_attribute("#trajectory polyline", "points").split()) == len(ERRORS)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_names_stay_text_and_a_failed_recording_is_named(show, view):
    scenes = [evaluate(view, name, methods=("physics", HOSTILE)) for name in (HOSTILE, "plain")]
    scenes[0].health, scenes[0].topics, scenes[0].warnings = Health(), {"gs": HOSTILE}, [HOSTILE]
    scenes[0].health.gs.add(0, None)
    failed = SceneEvaluation("broken", RIG).result()
    failed.failure = HOSTILE
    with show(failed, *scenes) as page:
        assert page.inner_text(".failure") == f"broken failed after 0 pairs: {HOSTILE}"
        assert page.inner_text("#health td") == HOSTILE
        assert page.locator("#recordings tbody th").all_inner_texts() == [
            "broken",
            HOSTILE,
            "plain",
        ]
        page.select_option("#method", HOSTILE)
        assert HOSTILE in page.inner_text("#panels")
        assert page.evaluate("window.ran") is None

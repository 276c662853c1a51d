"""The page in a real browser, with frames whose quality is known."""

import shutil
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np
import pytest

from dualbr_ros import Rig
from dualbr_ros.evaluate.evaluation import Evaluation, Options
from dualbr_ros.evaluate.metrics.reference import Metrics
from dualbr_ros.evaluate.report.page import PAGE, write_report
from dualbr_ros.evaluate.scoring import Output
from dualbr_ros.evaluate.tasks import Percept
from dualbr_ros.reconstruct.findings import Cause, Finding
from dualbr_ros.reconstruct.stream import Frame
from dualbr_ros.recordings.recording import Pair, Truth

RIG = Rig.load("sim")
HOSTILE = "</script><img src=x onerror=\"window.ran=1\"> & {{ 7*7 }} 'é'"
ERRORS = (2, 1, 8, 4)  # of each pair's frames, in levels
BLURRED_LEVEL = 40
PHONE = {"viewport": {"width": 390, "height": 800}}


@pytest.fixture
def evaluate(view, named):
    def evaluate(name, *, methods=("physics",), with_truth=True, count=3, failing=(), **options):
        """Frame k of pair n is the view at 20n + 5k. The pairs in `failing` are not explained."""
        recording = named(name)
        recording.topics, recording.warnings = {"gs": name}, [name] * (name == HOSTILE)
        recording.health.gs.add(0, None)
        scene = Evaluation(recording, Options(Metrics(["ssim"]), **options))
        labels = (view()[..., 0] > 200).astype(np.uint16)
        for number, error in enumerate(ERRORS):
            times = RIG.frame_times_ns(number * RIG.period_ns, count)
            true = np.stack([view(20 * number + 5 * k) for k in range(count)])
            truth = tuple(map(Truth, times, true)) if with_truth else ()
            pair = Pair(np.full_like(view(), BLURRED_LEVEL), view(), number * RIG.period_ns, truth)
            frames, sure = true + np.uint8(error), np.ones(labels.shape, np.float32)
            fine, pose = number not in failing, np.eye(4)
            findings = () if fine else [Finding(Cause.SCAN, HOSTILE)]
            outputs = [
                Output(each, frames + np.uint8(9 * i), times, sure, 0.1, fine, findings)
                for i, each in enumerate(methods)
            ]
            pose[:2, 3] = number, number**2
            percept = Percept(view()[..., 1].astype("f4"), labels, pose)
            outputs[0] = replace(outputs[0], percept=percept)
            scene.add(replace(pair, gs_exposure=0.018), outputs)
        return scene.result()

    return evaluate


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
    def show(*scenes, link="", **options):
        options_run = Options(Metrics(["ssim"]), output_rate=scenes[0].film.get("output_hz", 0))
        write_report(tmp_path / PAGE, scenes, options_run)
        address = (tmp_path / PAGE).as_uri()
        with browser.new_page(**{"reduced_motion": "reduce"} | options) as page:
            problems, requests = [], []
            page.set_default_timeout(120_000)
            page.on("pageerror", lambda error: problems.append(error.message))
            page.on("console", lambda message: problems.append(message.text))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(address + link)
            page.locator("#play", has_text="P").wait_for()
            yield page
            assert problems == []
            assert [url for url in requests if not url.startswith("data:")] == [address]

    return show


def pixels(page, canvas):
    read = "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"
    rgba = np.array(page.locator(canvas).evaluate(read), np.uint8).reshape(-1, 64, 4)
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY).astype(float)


def alike(shown, image):
    return abs(shown - cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)).mean() < 5  # it is compressed


def shows(page, clock):
    """Wait until the viewer is at this instant, with the pictures on the screen."""
    page.locator("#clock", has_text=clock).wait_for()
    top = "document.getElementById('panels').getBoundingClientRect().top"
    page.wait_for_function(f"() => 0 <= {top} && {top} < innerHeight / 2")


def test_the_viewer_shows_the_instant_of_the_slider_and_wipes_at_the_divider(show, evaluate, view):
    with show(evaluate("run")) as page:
        page.fill("#time", "5")
        assert page.inner_text("#clock") == "pair 1 · frame 3 of 3 · 15.0 ms"
        assert page.url.endswith("#pair=1&frame=3")
        assert alike(pixels(page, "[data-name=truth] canvas"), view(30))
        assert page.inner_text("[data-name=physics]").startswith("Result\n48.1 dB (+")
        assert "exposed for 18.0 ms" in page.inner_text("[data-name=blurred]")
        assert "middle frame (2)" in page.inner_text("[data-name=depth]")
        page.fill("#divider", "0.25")
        wipe = pixels(page, "#wipe canvas")
        assert abs(wipe[:, :16] - BLURRED_LEVEL).max() <= 1
        assert alike(wipe[:, 16:], view(30)[:, 16:])
        # Four pairs of three frames, with a line between pairs.
        profile = pixels(page, "#profiles figure:last-child canvas")
        assert len(profile) == 15
        assert alike(profile[6:7], view(30)[24:25])


def test_worst_pairs_plots_and_links_bring_their_frame_into_view(show, evaluate, view):
    with show(evaluate("run"), link="#pair=3&frame=1") as page:
        shows(page, "pair 3 · frame 1")
        worst = page.locator("#worst a")
        expected = ["Pair 2 · 30.1 dB", "Pair 3 · 36.1 dB", "Pair 0 · 42.1 dB", "Pair 1 · 48.1 dB"]
        assert worst.all_inner_texts() == expected
        for _ in range(2):  # the second time, the address is already that of the link
            worst.first.click()
            shows(page, "pair 2 · frame 2")
            page.locator("#figures").scroll_into_view_if_needed()
        assert alike(pixels(page, "[data-name=truth] canvas"), view(45))
        page.locator(".plot", has_text="Re-blur error").locator("rect").nth(1).click()
        shows(page, "pair 1 · frame 2")
        page.locator(".plot", has_text="through the exposure").locator("rect").nth(2).click()
        shows(page, "pair 1 · frame 3")
        assert "39.10" in page.inner_text("#figures table")


def test_a_pair_without_pictures_opens_the_nearest_and_says_so(show, evaluate):
    with show(evaluate("run", picture_bytes=1), link="#pair=3") as page:
        page.locator("#missing", has_text="no room for its pictures").wait_for()
        assert "--show 3" in page.inner_text("#missing")
        shows(page, "pair 2")


def test_on_a_phone_it_plays_and_nothing_is_cut_off_or_tiny(show, evaluate):
    scene = evaluate("a_long_name" * 9, with_truth=False, show=2)
    with show(scene, **PHONE, reduced_motion="no-preference") as page:
        page.locator("#clock", has_text="pair 3").wait_for()
        assert page.get_attribute("#time", "max") == "5"
        assert page.locator("[data-name=truth], #subsets").count() == 0
        for name in ("depth", "masks"):
            assert pixels(page, f"[data-name={name}] canvas").std() > 9
        assert "unknown" in page.inner_text("[data-name=depth] .key")
        assert page.inner_text("[data-name=path] .key") == "Result"
        assert len(page.get_attribute("#trajectory polyline", "points").split()) == len(ERRORS)
        overflow = "all => Math.max(...all.map(each => each.scrollWidth - each.clientWidth))"
        assert page.locator("html, .scrolls, figcaption, td").evaluate_all(overflow) <= 0
        least = "all => Math.min(...all.map(each => each.getBoundingClientRect().height))"
        assert page.locator(".plot text").evaluate_all(least) >= 12


def test_the_keyboard_steps_and_moves_the_zoom(show, evaluate, view):
    with show(evaluate("run"), **PHONE) as page:
        page.press("#forward", "Enter")
        page.press("#time", "ArrowRight")
        assert page.inner_text("#clock").startswith("pair 0 · frame 3")
        page.press("#zoom", "Enter")
        for direction in ("right", "right", "right", "up", "up"):
            page.press(f"[aria-label='Look {direction}']", "Enter")
        corner = cv2.resize(view(10)[:24, 32:], None, fx=2, fy=2)
        assert alike(pixels(page, "[data-name=truth] canvas"), corner)
        page.fill("#pair", "3")
        page.press("#pair", "Enter")
        shows(page, "pair 3 · frame 2")


def test_with_one_frame_a_pair_nothing_strobes_or_speaks_of_other_frames(show, evaluate):
    with show(evaluate("run", count=1), reduced_motion="no-preference") as page:
        assert (page.inner_text("#play"), page.inner_text("#clock")) == ("Play", "pair 0")
        assert page.is_hidden("#through-time")
        assert "through the exposure" not in page.inner_text("#figures")
        assert "Re-blur" not in page.inner_text("header")


def test_a_failed_reconstruction_leads_the_page_and_is_marked_in_the_viewer(show, evaluate):
    with show(evaluate("run", with_truth=False, failing=(1, 3))) as page:
        verdict = page.inner_text(".verdict.bad")
        for part in ("2 of 4 pairs were explained", "rig file does not fit", HOSTILE):
            assert part in verdict
        captions = page.locator("#worst a").all_inner_texts()
        assert ["not explained" in caption for caption in captions] == [True, True, False, False]
        assert page.inner_text("#trouble") == "Pair 0: explained"
        assert page.locator("#trouble.good").count() == 1  # which is no warning
        page.click(".finding a")
        shows(page, "pair 1")
        assert page.inner_text("#trouble").startswith("Pair 1: not explained")


def test_the_film_plays_the_even_frames_beside_the_camera(show, named, view):
    scene = Evaluation(named("run"), Options(Metrics(()), output_rate=500))
    for number in (1, 2):
        pair = Pair(view(100 * number), view(), number * RIG.period_ns)
        places = range(25 * number - 16, 25 * number + 9)
        frames = [Frame(view(4 * k), 2_000_000 * k + 1_000_000, "between") for k in places]
        scene.add(pair, [Output("physics", view()[None], [pair.stamp_ns], uniform=frames)])
    seek = """(video, time) => new Promise(resolve => {
        video.onseeked = () => {
            const canvas = new OffscreenCanvas(128, 48).getContext("2d");
            canvas.drawImage(video, 0, 0);
            resolve([...canvas.getImageData(0, 0, 128, 48).data]);
        };
        video.currentTime = time;
    })"""
    with show(scene.result()) as page:
        assert "10 times slower" in page.inner_text("#film")
        page.wait_for_function("() => document.querySelector('video').readyState > 1")
        for k, held in ((49, 100), (50, 200)):  # the last before an exposure, and its first
            rgba = np.uint8(page.locator("video").evaluate(seek, (k - 9 + 0.5) / 50))
            shown = cv2.cvtColor(rgba.reshape(48, 128, 4), cv2.COLOR_RGBA2GRAY).astype(float)
            assert alike(shown, np.hstack([view(held), view(4 * k)]))


def test_names_stay_text_and_a_failed_recording_is_named(show, evaluate, named):
    scenes = [evaluate(name, methods=("physics", HOSTILE)) for name in (HOSTILE, "plain")]
    failed = Evaluation(named("broken"), Options()).result(HOSTILE)
    with show(failed, *scenes, link="#recording=3&pair=1") as page:
        shows(page, "pair 1")
        assert page.inner_text("#reel option:checked").startswith("plain")
        assert page.inner_text(".failure") == f"broken failed after 0 pairs: {HOSTILE}"
        assert page.inner_text("#health td") == HOSTILE
        names = page.locator("#recordings tbody th").all_inner_texts()
        assert names == ["broken", HOSTILE, "plain", "Mean"]
        page.select_option("#method", HOSTILE)
        assert HOSTILE in page.inner_text("#panels")
        assert page.locator(".verdict").count() == 2
        assert page.evaluate("window.ran") is None


def test_by_keyboard_on_a_phone_a_worst_pair_keeps_the_method_and_the_address_follows(
    show, evaluate
):
    scenes = [evaluate(name, methods=("first", "second")) for name in ("a", "b")]
    for level, db in (("4", 30), ("6", 20), ("8", 10)):
        scenes[0].means.add({"psnr": db}, "sweeps", "shift", "second", level)
    scenes[1].about["failure"] = "cut off"
    with show(*scenes, **PHONE) as page:
        assert page.locator(".verdict.doubtful").count() == 2
        assert page.locator("#sweeps .method1 circle").count() == 4
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
        assert page.locator(".whose").all_inner_texts() == ["first", "second"]
        gains = page.locator(".headline:first-child strong").all_inner_texts()
        assert float(gains[0].split()[0]) > float(gains[1].split()[0]) + 6
        page.press("#method", "ArrowDown")
        assert page.url.endswith("#recording=1&pair=0&frame=1&method=second")
        worst = page.locator("#worst a", has_text="Pair 2").last
        assert worst.inner_text().split("\n")[1:] == ["first", "b"]
        worst.press("Enter")
        page.wait_for_url("**#recording=2&pair=2&frame=2&method=second")
        assert page.evaluate("document.activeElement.id") == "time"
        assert page.locator("[data-name=second]").count() == 1
        page.press("#reel", "Home")
        page.wait_for_url("**#recording=1&pair=0&frame=1&method=second")
        page.press("#play", "Enter")
        assert page.url.endswith("#recording=1&method=second")


def test_going_to_a_pair_works_twice_and_says_why_it_is_not_shown(show, evaluate):
    def go(pair):
        page.fill("#pair", str(pair))
        page.press("#pair", "Enter")

    with show(evaluate("run", every=2)) as page:
        for _ in range(2):
            go(2)
            shows(page, "pair 2 · frame 2")
            assert page.evaluate("document.activeElement.id") == "pair"
            page.fill("#time", "0")
        for pair, why in ((3, "not scored, as the run had --every 2"), (9, "run from 0 to 3")):
            go(pair)
            notice = page.locator("#missing", has_text=why).inner_text()
            assert notice.endswith("This is pair 2, the nearest with pictures.")
            assert page.url.endswith("#pair=2&frame=2")
        page.press("#forward", "Enter")
        assert page.is_hidden("#missing")

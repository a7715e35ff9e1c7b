"""The review page in real Chromium, and a video whose frames encode their index."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import tubelet
from support.video_variants import run_ffmpeg

WIDTH, HEIGHT = 160, 96
# The top half shows the frame index in eight bars, the lowest bit first.
INDEX_BARS = "geq=lum='if(lt(Y,48),40+170*mod(floor(N/pow(2,floor(X/20))),2),40+X)':cb=128:cr=128"


@pytest.fixture
def indexed_video(tmp_path_factory):
    """60 frames at 25 fps, with B-frames and audio."""
    path = tmp_path_factory.getbasetemp() / "numbered.mp4"
    if not path.exists():
        source = f"color=s={WIDTH}x{HEIGHT}:r=25:d=2.4,{INDEX_BARS}"
        run_ffmpeg("-f", "lavfi", "-i", source, "-f", "lavfi", "-i", "sine=d=2.4", "-g", 20, path)
    return path


def find_executable(*names):
    """The path of the first installed one of `names`. Skips the test if there is none."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


@pytest.fixture(scope="module")
def chromium():
    """One offline window for a whole module, as each new one costs seconds."""
    executable = find_executable("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        context = browser.new_context(viewport={"width": 900, "height": 560}, offline=True)
        context.set_default_timeout(60_000)
        errors = []
        context.on("weberror", lambda error: errors.append(error.error.stack))
        context.on("request", lambda request: request.url[:4] == "http" and errors.append(request))
        yield context.new_page(), errors
        browser.close()


@pytest.fixture
def tab(chromium, tmp_path):
    """A tab with empty storage. A script error or a network request fails the test."""
    page, errors = chromium
    errors.clear()
    yield ReviewTab(page, tmp_path)
    page.evaluate("localStorage.clear()")
    assert errors == []


class ReviewTab:
    """Positions are in video pixels."""

    def __init__(self, page, directory):
        self.page, self.directory = page, directory

    def open_review(self, video, tracks, **options):
        self.open_page(tubelet.review(video, tracks, self.directory / "review.html", **options))

    def open_page(self, path):
        self.page.goto(path.as_uri())
        self.wait_for_frame(0)

    def reload_page(self):
        self.page.reload()
        self.wait_for_frame(0)

    def wait_for_frame(self, frame):
        self.page.wait_for_selector(f"body:not(.loading) #image[data-frame='{frame}']")

    def seek_to(self, frame):
        self.page.fill("#frame", str(frame))
        self.press_keys("Enter")
        self.wait_for_frame(frame)

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def click_button(self, command):
        self.page.click(f"[data-command={command}]")

    def click_at(self, x, y, modifier=None):
        self.drag_between((x, y), (x, y), modifier)

    def drag_between(self, start, end, modifier=None):
        mouse, keyboard = self.page.mouse, self.page.keyboard
        bounds = self.page.locator("#image").bounding_box()
        scale = bounds["width"] / WIDTH, bounds["height"] / HEIGHT
        start, end = np.add(np.multiply([start, end], scale), (bounds["x"], bounds["y"])).tolist()
        if modifier:
            keyboard.down(modifier)
        mouse.move(*start)
        mouse.down()
        mouse.move(*end)
        mouse.up()
        if modifier:
            keyboard.up(modifier)

    def get_status(self):
        return self.page.inner_text("#status")

    def list_open_issues(self):
        """The details of the open entries that the list has rendered."""
        return self.page.locator("#issues .item:not(.closed) .text span").all_text_contents()

    def take_screenshot(self, size):
        """The image and its overlay, as displayed."""
        data = self.page.screenshot(clip=self.page.locator("#image").bounding_box())
        return np.asarray(Image.open(io.BytesIO(data)).convert("RGB").resize(size), int)

    def save_file(self, command=None):
        """Saves with the button of `command`, or else the keyboard. Returns the download's path."""
        with self.page.expect_download() as download:
            self.click_button(command) if command else self.press_keys("Control+s")
        path = self.directory / download.value.suggested_filename
        download.value.save_as(path)
        return path

    def save_tracks(self):
        return tubelet.load(self.save_file())

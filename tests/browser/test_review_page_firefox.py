"""Selenium drives these, as Playwright needs its own patched build of Firefox."""

import io

import numpy as np
import pytest
from PIL import Image
from support import browser
from support.browser import HEIGHT, WIDTH, find_executable

import tubelet
from tubelet import Source, Tubelets

pytestmark = pytest.mark.heavy
indexed_video = browser.indexed_video


class FirefoxTab:
    """Positions are in video pixels."""

    def __init__(self, driver, directory):
        self.driver, self.directory = driver, directory

    def wait_until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, 120, 0.1).until(lambda _: condition())

    def find_elements(self, selector):
        return self.driver.find_elements("css selector", selector)

    def get_text(self, selector):
        return self.find_elements(selector)[0].text

    def click_element(self, selector):
        self.find_elements(selector)[0].click()

    def open_review(self, video, tracks):
        self.driver.get(tubelet.review(video, tracks, self.directory / "review.html").as_uri())
        self.wait_for_frame(0)

    def wait_for_frame(self, frame):
        """Also checks that the screen shows the bars of that frame."""
        selector = f"body:not(.loading) #image[data-frame='{frame}']"
        [canvas] = self.wait_until(lambda: self.find_elements(selector))
        screen = Image.open(io.BytesIO(canvas.screenshot_as_png)).convert("L")
        bits = np.asarray(screen.resize((WIDTH, HEIGHT)))[20, 10::20] > 128
        assert bits @ 2 ** np.arange(8) == frame

    def create_actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def type_keys(self, keys):
        self.create_actions().send_keys(keys).perform()

    def drag_between(self, start, end):
        [canvas] = self.find_elements("#image")
        offsets = np.subtract([start, end], (WIDTH / 2, HEIGHT / 2)) * canvas.size["width"] / WIDTH
        start, end = offsets.round().astype(int).tolist()
        actions = self.create_actions().move_to_element_with_offset(canvas, *start).click_and_hold()
        actions.move_to_element_with_offset(canvas, *end).release().perform()

    def save_file(self, command, pattern):
        self.click_element(f"[data-command={command}]")
        return self.wait_until(
            lambda: next(
                (path for path in self.directory.glob(pattern) if path.stat().st_size), None
            )
        )


@pytest.fixture
def tab(request, tmp_path):
    """A new profile. An indirect parameter gives more preferences."""
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = find_executable("firefox-esr", "firefox")
    options.add_argument("--headless")
    preferences = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    for name, value in (preferences | getattr(request, "param", {})).items():
        options.set_preference(name, value)
    service = webdriver.FirefoxService(find_executable("geckodriver"))
    with webdriver.Firefox(options, service) as driver:
        yield FirefoxTab(driver, tmp_path)


def test_edit_reload_save_and_rebuild(tab, indexed_video):
    frames = np.r_[0:20, 24:60]
    tracks = Tubelets(box=[[30, 55, 50, 85]] * len(frames), frame=frames, id=1 + (frames > 20))
    tab.open_review(indexed_video, tracks)
    tab.type_keys("n")
    tab.wait_for_frame(24)
    tab.type_keys("mf.")
    tab.wait_for_frame(25)
    tab.type_keys(",,")
    tab.wait_for_frame(23)
    tab.drag_between((40, 70), (50, 70))
    tab.type_keys("lcat")
    tab.driver.refresh()
    tab.wait_for_frame(0)
    assert tab.get_text("#status") == "4 edits, not saved"

    tab.click_element("#play")
    tab.wait_for_frame(59)
    tab.click_element("[data-panel=geometry]")
    tab.click_element("[data-command=addLine]")
    tab.drag_between((45, 50), (45, 90))
    geometry = tab.save_file("saveGeometry", "*.json")
    path = tab.save_file("saveTracks", "*.csv")
    saved = tubelet.load(path)
    assert (len(saved), set(saved.id), set(saved.label)) == (60, {1}, {"cat"})
    [box] = saved.box[saved.source == Source.DRAWN]
    assert box == pytest.approx([40, 55, 60, 85], abs=0.6)
    assert tubelet.summary(path, geometry=geometry).lines["crossings"] == [1, 1]
    tab.open_review(indexed_video, path)
    assert tab.get_text("#open-count") == "0"


@pytest.mark.parametrize(
    "tab",
    [{"dom.storage.enabled": False}, {"dom.storage.default_quota": 0}],
    ids=["disabled", "full"],
    indirect=True,
)
def test_without_storage_the_header_warns_until_the_edits_are_saved(tab, indexed_video):
    tab.open_review(indexed_video, Tubelets.empty())
    tab.drag_between((10, 50), (50, 90))
    assert "save before you leave" in tab.get_text("#status")
    assert len(tubelet.load(tab.save_file("saveTracks", "*.csv"))) == 1
    assert tab.get_text("#status") == "1 edit, saved"

"""The size and response times of the review page in Chromium, with an hour of video."""

import shutil
from statistics import median

from playwright.sync_api import sync_playwright

import tubelet
from benchmarks.support.long_tracks import FPS, get_frame_count, simulate_long_tracks
from benchmarks.support.measurement import create_temporary_directory, measure_call, run_ffmpeg
from benchmarks.support.tables import MarkdownTable
from benchmarks.support.videos import H264_OPTIONS, loop_video

REPEAT_COUNT = 5
TIMEOUT_MILLISECONDS = 300_000
PRESS_KEY = """(key) => {
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  return performance.now() - start;
}"""
MEASURE_DRAWN_FRACTION = """async () => {
  const video = document.querySelector("video"), frames = new Set();
  const canvas = document.querySelector("canvas[data-frame]");
  const observer = new MutationObserver(() => frames.add(canvas.dataset.frame));
  observer.observe(canvas, { attributes: true });
  await video.play();
  await new Promise((resolve) => setTimeout(resolve, 3000));
  video.pause();
  return frames.size / (Math.max(...frames) - Math.min(...frames) + 1);
}"""


def add_arguments(parser):
    parser.add_argument(
        "--tracks", type=int, default=5000, help="the length is proportional; 5000 is an hour"
    )


def open_page(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector("canvas[data-frame]")


def save_tracks(page):
    with page.expect_download() as download:
        page.click("[data-command=save]")
    download.value.path()


def measure_keys(page, *keys):
    """The median time that the last of `keys` takes."""
    milliseconds = []
    for key in keys * REPEAT_COUNT:
        milliseconds.append(page.evaluate(PRESS_KEY, key))
        page.wait_for_timeout(50)
    return f"{median(milliseconds[len(keys) - 1 :: len(keys)]):.0f} ms"


def run(args):
    tracks, seconds = simulate_long_tracks(args.tracks), get_frame_count(args.tracks) / FPS
    with create_temporary_directory() as directory, sync_playwright() as playwright:
        segment, path = directory / "segment.mp4", directory / "review.html"
        source = f"gradients=s=320x180:r={FPS}:d=10"
        run_ffmpeg("-f", "lavfi", "-i", source, "-g", FPS, *H264_OPTIONS, segment)
        video = loop_video(segment, directory / "long.mp4", seconds)
        table = MarkdownTable(f"{seconds:.0f} s, {args.tracks:,} tracks, {len(tracks):,} boxes", "")

        def print_duration(label, *call):
            table.print_row(label, f"{measure_call(*call).seconds:.1f} s")

        print_duration("Writing the page", tubelet.review, video, tracks, path)
        table.print_row("Size", f"{path.stat().st_size / 1e6:.0f} MB")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        print_duration("Opening", open_page, page, path)
        table.print_row("Next issue", measure_keys(page, "n"))
        table.print_row("Frames drawn in playback", f"{page.evaluate(MEASURE_DRAWN_FRACTION):.0%}")
        table.print_row("Zooming the timeline", measure_keys(page, "+", "-"))
        table.print_row("Splitting a track", measure_keys(page, "ArrowDown", "]", "s"))
        print_duration("Saving", save_tracks, page)

"""`tubelet.follow`: from a box, a click or a class to an object's box on every frame."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tubelet import formats
from tubelet.api.follow_arguments import BoxArgument
from tubelet.api.follow_plan import create_plan
from tubelet.config.base import resolve_preset
from tubelet.config.follow import DEFAULT_PRESET, LEE_PRESET, PRESETS, FollowSettings, LeeSettings
from tubelet.config.keywords import declare_options
from tubelet.config.video import VideoOptions
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike, check_output, write_atomically
from tubelet.core.protocols import Segmenter
from tubelet.core.tables import Tubelets
from tubelet.detection.loader import ModelSpec, load_detector
from tubelet.formats.arguments import is_path
from tubelet.formats.frame_times import merge_stored_times
from tubelet.formats.video_match import match_tracks_to_video
from tubelet.pipelines.single_object import (
    FollowPlan,
    FollowResult,
    follow_objects,
    split_class_names,
)
from tubelet.video.frame_source import VideoSegment
from tubelet.video.reader import Frame, Video, VideoInput
from tubelet.visual_tracking.trajectory import MAP_SIDE

if TYPE_CHECKING:
    from tubelet.video.canvas import Canvas


@declare_options(LeeSettings, presets=PRESETS)
@guard_files
def follow(
    video: VideoInput,
    output: PathLike | None = None,
    *,
    box: BoxArgument | Sequence[BoxArgument] = (),
    click: BoxArgument | Sequence[BoxArgument] = (),
    frame: int | None = None,
    label: str | None = None,
    tracks: PathLike | Tubelets | None = None,
    ids: Sequence[int] = (),
    preset: str = DEFAULT_PRESET,
    model: ModelSpec = None,
    segmenter: Segmenter | None = None,
    render: PathLike | None = None,
    maps: bool = False,
    to: str | None = None,
    from_: str | None = None,
    **options: Any,
) -> Tubelets:
    """Tracks objects from a box, a click or a class, and returns their boxes on every frame.

    Args:
        video: The video to read.
        output: The tracks file to write.
        box: Left, top, width and height in pixels on `frame`; text such as `"2:10,20,30,40@150"`
            (object 2, frame 150); or a list of those.
        click: X and y of a point on the object, in the same forms. SAM 2.1 turns it into a box.
        frame: The index of the frame for boxes and clicks that name none; by default the first.
        label: The object's class. Without a box, the most prominent object of it is followed.
        tracks: Tracks or their file. A track of drawn boxes only is followed, any other changes
            only near its drawn boxes, and the rest is copied.
        ids: The only tracks of `tracks` to return. One without a drawn box is followed from its
            best box.
        preset: "default", or "lee2016" for dynamic programming over class probability maps.
        model: The detector that finds `label`.
        segmenter: A function from an RGB image to a probability map. It selects lee2016, and
            replaces its FCN.
        render: A video file to draw the result into.
        maps: Whether to draw the probability maps into `render` too.
        to: The format of `output`, if its name does not tell.
        from_: The format of `tracks`, if its name does not tell.

    Returns:
        The tracks, sorted by frame and id.

    Raises:
        TubeletError: An argument is invalid, or would have no effect.
        DamagedVideoError: Some frames could not be decoded; `result` holds the tracks.
    """
    if segmenter is not None and preset == DEFAULT_PRESET:
        preset = LEE_PRESET
    settings = resolve_preset(PRESETS, preset, options)
    _check_dependent_options(tracks, ids, from_, output, to)
    if settings.prompt:
        if label is not None:
            raise TubeletError("--class has no effect with --prompt, which names the object")
        label = ",".join(settings.prompt)
    reader = Video(video, settings.fps)
    inputs: list[PathLike] = [*reader.paths, tracks] if is_path(tracks) else [*reader.paths]
    _check_outputs(inputs, output, to, render, maps, settings.masks)
    if tracks is not None:
        tracks, reader = match_tracks_to_video(
            tracks, reader, format=from_, fps=settings.fps, decode="always"
        )
    clip = VideoSegment(reader, settings)
    if tracks is not None:
        clip.times = merge_stored_times(clip.times, tracks)
    plan = create_plan(clip, box, click, frame, label, tracks, tuple(ids))
    uses_detector = segmenter is None and (isinstance(settings, LeeSettings) or not plan.has_boxes)
    _check_method_options(plan, settings, label, model, uses_detector, maps)

    detector = load_detector(model, settings) if uses_detector else None
    result = follow_objects(clip, plan, settings, label, detector, segmenter)
    if output is not None:
        formats.save(result.tracks, output, to)
    if render is not None:
        _render_result(clip, result, render, maps)
    if message := clip.decode_errors.format_message(reader.path):
        raise DamagedVideoError(message, result.tracks)
    return result.tracks


@guard_files
def save_grid_image(
    video: VideoInput, output: PathLike, frame: int = 0, fps: float | None = None
) -> None:
    """Saves one frame as a PNG or JPEG with a numbered pixel grid, to read a box from."""
    from PIL import Image

    from tubelet.visualization.grid import draw_grid

    if Path(output).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise TubeletError(f"{output}: an image's name must end in .png or .jpg")
    reader = Video(video, fps)
    check_output(output, reader.paths)
    clip = VideoSegment(reader, VideoOptions())
    title = f"Frame {frame} of 0-{clip.frames[-1]}, {clip.size[0]} x {clip.size[1]}"
    image = draw_grid(clip.read_image(frame), title)
    with write_atomically(output) as temporary_path:
        Image.fromarray(image).save(temporary_path)


def _check_outputs(
    inputs: list[PathLike],
    output: PathLike | None,
    to: str | None,
    render: PathLike | None,
    maps: bool,
    masks: bool,
) -> None:
    if output is not None:
        formats.check_writable(output, to, inputs, masks=masks)
    if render is not None:
        from tubelet.video.writer import check_video_output

        check_video_output(render, inputs)
        if output is not None and Path(output).resolve() == Path(render).resolve():
            raise TubeletError(f"{render}: the tracks and the video need different names")
    elif maps:
        raise TubeletError("--maps draws into a video, so needs --render")


def _check_dependent_options(
    tracks: object, ids: Sequence[int], from_: str | None, output: object, to: str | None
) -> None:
    if len(ids) and tracks is None:
        raise TubeletError("--id names a track, so needs --tracks")
    if from_ is not None and not is_path(tracks):
        raise TubeletError("--from names the format of a file, so needs --tracks FILE")
    if to is not None and output is None:
        raise TubeletError("`to` names the format of a file, so needs `output`")


def _check_method_options(
    plan: FollowPlan,
    settings: FollowSettings,
    label: str | None,
    model: ModelSpec,
    uses_detector: bool,
    maps: bool,
) -> None:
    """Refuses the options that the selected method would ignore, and those that it lacks."""
    uses_dense_maps = isinstance(settings, LeeSettings)
    if uses_detector and not split_class_names(label):
        raise TubeletError(
            "the preset lee2016 knows objects only by class, so needs --class"
            if uses_dense_maps
            else "nothing to follow: give --box X,Y,W,H, --click X,Y, --class, --prompt or --tracks"
        )
    detector_options = {
        "--prompt": settings.prompt,
        "--model": model is not None,
        "--family": settings.family,
        "--names": settings.names,
        "--device cuda": settings.device == "cuda",
    }
    for flag, is_set in detector_options.items():
        if is_set and not uses_detector:
            raise TubeletError(
                f"{flag} has no effect: the detector runs only without a box, "
                "or for --preset lee2016 without a segmenter"
            )
    if label and plan.has_boxes and not (uses_detector or plan.uses_label):
        raise TubeletError("--class has no effect: the tracks of --tracks keep their labels")
    if maps and plan.edited_tracks and not (plan.user_boxes or uses_dense_maps):
        raise TubeletError("--maps has no effect: corrections of existing tracks have no maps")


def _render_result(clip: VideoSegment, result: FollowResult, output: PathLike, maps: bool) -> None:
    from tubelet.api.render import render
    from tubelet.visualization.heatmap import draw_heatmap

    def draw_maps(canvas: Canvas, frame: Frame) -> None:
        row = frame.index - clip.frames.start
        if result.dense_maps is not None:
            draw_heatmap(canvas, result.dense_maps[row], np.array([0, 0, *clip.size]))
            return
        for trajectory in result.trajectories:
            draw_heatmap(canvas, trajectory.map[row].reshape(MAP_SIDE, -1), trajectory.region[row])

    with suppress(DamagedVideoError):  # `follow` raises it, with the tracks as the result
        render(
            clip.video,
            result.tracks,
            output,
            background_painter=draw_maps if maps else None,
            start=f"{clip.frames.start}f",
            end=f"{clip.frames.stop}f",
        )

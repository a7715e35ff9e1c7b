"""The JSON data that a review page embeds."""

import json
import os
import re
import shlex
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from subprocess import list2cmdline
from typing import Any
from urllib.parse import quote

import av
import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.tables import Tubelets
from tubelet.formats.csv_table import FORMULA_PATTERN
from tubelet.formats.frame_times import merge_stored_times
from tubelet.review_page.issues import IssueParameters
from tubelet.review_page.packing import pack_column, pack_tracks
from tubelet.review_page.proxy_video import get_or_create_playable_video
from tubelet.review_page.ranking import rank_issues
from tubelet.video.container import open_container
from tubelet.video.reader import Video
from tubelet.visualization.palette import get_track_color

NEW_TRACK_COLOR_COUNT = 999
SAMPLE_BYTES = 256  # from the middle of the video file; with its size they identify it


def build_payload(
    tracks: Tubelets,
    tracks_name: str,
    video: Video,
    times: Array,
    geometry: Mapping[str, Mapping[str, Array]],
    page_path: Path,
) -> dict[str, Any]:
    """The data for a page at `page_path`. Writes a proxy video beside it if one is needed.

    `times` has the seconds of every frame. `geometry` has "lines" and "zones", each by name.
    """
    tracks = tracks[np.lexsort((tracks.frame, tracks.id))]
    parameters, ids = IssueParameters(), np.unique(tracks.id).tolist()
    first_new_id = max([0, *ids]) + 1
    ids += range(first_new_id, first_new_id + NEW_TRACK_COLOR_COUNT)
    payload: dict[str, Any] = pack_tracks(tracks) | {
        "times": pack_column(times, 1_000_000),
        "issues": [asdict(issue) for issue in rank_issues(tracks, times, parameters)],
        "issueParameters": asdict(parameters),
        "colors": {track_id: f"#{bytes(get_track_color(track_id)).hex()}" for track_id in ids},
        "formulaPattern": FORMULA_PATTERN.pattern,
        "tracksName": Path(tracks_name).name,
        "tracksStem": _sanitize_stem(Path(tracks_name)),
        "shapes": [
            {"type": group.removesuffix("s"), "name": name, "points": points.tolist()}
            for group, shapes in geometry.items()
            for name, points in shapes.items()
        ],
        "video": _describe_video(video, page_path),
    }
    arguments = ["tubelet", "follow", *(str(path.absolute()) for path in video.paths)]
    if len(video.paths) > 1:
        arguments.append("--concatenate")
    stored_times = merge_stored_times(times, tracks)
    if not np.allclose(stored_times, times, rtol=0, atol=1e-6):
        payload["storedTimes"] = pack_column(stored_times, 1_000_000)
    elif not video.source.has_timestamps:  # a saved file with only frame 0 implies no rate
        arguments += ["--fps", f"{video.info.fps:.12g}"]
    join_arguments = list2cmdline if os.name == "nt" else shlex.join
    payload["followCommand"] = join_arguments(arguments) if video.paths else None

    # Browsers store edits under this hash: if its input changes, users lose their edits.
    edit_inputs = [payload[key] for key in ("tracks", "classes", "columns", "times")]
    payload["editsFingerprint"] = _hash_json([video.path.name, *edit_inputs])
    # Lines and zones belong to the video, so they outlast a rebuild with other tracks.
    geometry_inputs = [video.path.name, payload["times"], payload["video"]["sample"]]
    payload["geometryFingerprint"] = _hash_json([*geometry_inputs, payload["shapes"]])
    return payload


def _hash_json(value: object) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()


def _sanitize_stem(path: Path) -> str:
    """The saved file's name goes into a command, so it must have no shell metacharacters."""
    stem = re.sub(r"-reviewed-\d{8}-\d{6}.*", "", path.stem)
    return re.sub(r"[^\w.-]+", "_", stem).strip("-._")[:60] or "tracks"


def _describe_video(video: Video, page_path: Path) -> dict[str, Any]:
    playable_path = get_or_create_playable_video(video, page_path).resolve()
    page_directory = page_path.resolve().parent
    if playable_path.anchor == page_directory.anchor:
        relative_path = playable_path.relative_to(page_directory, walk_up=True)
        url = "./" + quote(os.fsencode(relative_path.as_posix()))
    else:
        url = playable_path.as_uri()
    byte_count = playable_path.stat().st_size
    with playable_path.open("rb") as file:
        file.seek(byte_count // 2)
        sample = file.read(SAMPLE_BYTES)
    with open_container(playable_path) as container:
        container_seconds = (container.duration or 0) / av.time_base
    return {
        "name": video.path.absolute().name,
        "stem": _sanitize_stem(video.path.absolute()),
        "url": url,
        "width": video.info.width,
        "height": video.info.height,
        "pixelAspect": video.pixel_aspect,
        "containerSeconds": container_seconds,
        "byteCount": byte_count,
        "sample": b64encode(sample).decode(),
    }

"""A large synthetic table of tracks."""

import numpy as np

import tubelet
from tubelet.core.boxes import convert_center_to_xyxy

FPS, TRACK_LENGTH = 30, 600
FRAMES_PER_TRACK = 21.6  # 5,000 tracks fill an hour


def get_frame_count(track_count):
    return max(round(track_count * FRAMES_PER_TRACK), TRACK_LENGTH + 1)


def simulate_long_tracks(track_count):
    """Straight tracks of 20 seconds in a frame of 320 x 180, about 28 at a time."""
    rng = np.random.default_rng(0)
    starts = np.sort(rng.integers(get_frame_count(track_count) - TRACK_LENGTH, size=track_count))
    frame = (starts[:, None] + np.arange(TRACK_LENGTH)).ravel()
    first, last = rng.uniform((0, 0), (320, 180), (2, track_count, 1, 2))
    centers = first + (last - first) * np.linspace(0, 1, TRACK_LENGTH)[:, None]
    box = convert_center_to_xyxy(centers.reshape(-1, 2), np.array([8, 20]))
    return tubelet.Tubelets(
        box=box + rng.normal(0, 0.3, box.shape),
        frame=frame,
        time=frame / FPS,
        id=np.repeat(np.arange(track_count) + 1, TRACK_LENGTH),
        score=rng.uniform(0.5, 1, len(box)).round(6),
        source=np.where(frame % 200 < 10, tubelet.Source.INTERPOLATED, tubelet.Source.DETECTED),
        classes=("person",),
    )

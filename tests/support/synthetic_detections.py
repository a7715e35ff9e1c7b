"""Synthetic detections with unambiguous ground-truth tracks."""

import numpy as np


def make_walker_rows(x, y, speed, frames, score=0.9, size=(40, 100), jitter=0.0, seed=0):
    """Rows of frame, x1, y1, x2, y2 and score for a box that moves `speed` pixels a frame."""
    frames = np.array(frames)
    corner = np.array([x, y]) + frames[:, None] * np.array(speed, float)
    box = np.hstack([corner, corner + size])
    box += np.random.default_rng(seed).normal(0, jitter, box.shape)
    return np.column_stack([frames, box, np.broadcast_to(score, len(frames))])


def make_crossing_rows(score=0.9):
    """Two people pass each other, and the far one is occluded for ten frames."""
    near = make_walker_rows(100, 120, (4, 0), range(100), score, (50, 125), jitter=0.5)
    far = make_walker_rows(
        500, 100, (-4, 0), [*range(45), *range(55, 100)], score, jitter=0.5, seed=1
    )
    return np.vstack([near, far])


def format_mot_text(rows):
    return "".join(
        f"{f + 1:.0f},-1,{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{score:.3f},-1,-1,-1\n"
        for f, x1, y1, x2, y2, score in rows
    )


def list_frame_ranges(tracks):
    """Each track's first and last frame."""
    return sorted((int(track.frame[0]), int(track.frame[-1])) for _, track in tracks.by_track())

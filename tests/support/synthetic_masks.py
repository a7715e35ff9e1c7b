"""A mask predictor and a video for tests that need no model."""

import cv2
import numpy as np

from tubelet import Tubelets

COLORS = {1: (230, 40, 40), 2: (40, 40, 230)}


class ColorPredictor:
    """Segments the pixels whose color is that of the prompt's center."""

    size_multiple = 8

    def __init__(self, score=0.95):
        self.score, self.call_count = score, 0

    def predict_masks(self, image, prompt):
        self.call_count += 1
        x, y = prompt.reshape(-1, 2).mean(axis=0).astype(int)
        distance = np.abs(image.astype(np.float32) - image[y, x]).max(axis=2)
        return ((60 - distance) / 5)[None], np.array([self.score])


def draw_ellipses(boxes_by_id, size=(96, 192)):
    """RGB frames, their id images and the tracks, for each id's (frames, 4) integer boxes."""
    frame_count = len(next(iter(boxes_by_id.values())))
    ids = np.zeros((frame_count, *size), np.uint8)
    frames = np.full((*ids.shape, 3), 110, np.uint8)
    tables = []
    for track_id, boxes in boxes_by_id.items():
        for image, (x1, y1, x2, y2) in zip(ids, np.asarray(boxes).tolist(), strict=True):
            center = (x1 + x2 - 1) / 2, (y1 + y2 - 1) / 2
            cv2.ellipse(image, (center, (x2 - x1 - 1, y2 - y1 - 1), 0), track_id, -1)
        frames[ids == track_id] = COLORS[track_id]
        frame = np.arange(frame_count)
        tables.append(Tubelets(box=boxes, frame=frame, id=0 * frame + track_id, classes="person"))
    return frames, ids, Tubelets.concatenate(tables).sorted()

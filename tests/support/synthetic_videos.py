"""Synthetic videos with exact ground truth, and a cheap detector for them."""

import av
import cv2
import numpy as np

from tubelet import Detections

WIDTH, HEIGHT, SIDE = 320, 240, 40
CHANNELS = {"red": 0, "blue": 2}


def make_texture(seed, width=WIDTH, height=HEIGHT):
    coarse = np.random.default_rng(seed).integers(30, 220, (height // 8, width // 8), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def draw_squares(squares, backdrop=0):
    """A gray backdrop with a textured square at each (color, x, y)."""
    rgb = np.dstack([make_texture(backdrop)] * 3)
    for color, x, y in squares:
        square = np.dstack([make_texture(99, SIDE, SIDE) // 2] * 3)
        square[..., CHANNELS[color]] += 125
        rgb[round(y) : round(y) + SIDE, round(x) : round(x) + SIDE] = square
    return rgb


def encode_video(path, images, fps=25, **options):
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(
            "libx264", fps, {"crf": "12", "preset": "ultrafast"} | options
        )
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for rgb in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        container.mux(stream.encode())
    return path


def write_images(directory, images):
    directory.mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(str(directory / f"{index:04}.png"), image[..., ::-1])
    return directory


class SquareDetector:
    """Detects the squares by color, and counts its calls."""

    classes, decision_threshold_range = tuple(CHANNELS), (0.5, 0.5)

    def __init__(self, fingerprint=None, fail_after=None):
        self.fingerprint, self.fail_after, self.calls = fingerprint, fail_after, 0

    def get_input_size(self, width, height, short_side):
        return width, height

    def detect(self, image):
        self.calls += 1
        if self.fail_after is not None and self.calls > self.fail_after:
            raise KeyboardInterrupt
        detections = []
        for class_id, channel in enumerate(CHANNELS.values()):
            mask = (image[..., channel].astype(int) - image[..., 1] > 60).astype(np.uint8)
            stats = cv2.connectedComponentsWithStats(mask)[2][1:]
            detections += [
                (x, y, x + w, y + h, class_id) for x, y, w, h, area in stats if area > 400
            ]
        rows = np.reshape(detections, (-1, 5))
        score = np.full(len(rows), 0.95)
        return Detections(box=rows[:, :4], score=score, class_id=rows[:, 4], classes=self.classes)

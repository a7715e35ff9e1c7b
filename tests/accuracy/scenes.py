"""Seeded scenes with exact ground truth, as noisy detections or as rendered video.

The simulator shares no code with `tubelet.training.simulation`: the gate must not score the linker
on its training distribution, nor change when that does.
"""

from dataclasses import dataclass

import av
import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from tubelet import Detections, Tubelets

HUE_COUNT = 9
HUE_STEP = 180 // HUE_COUNT  # OpenCV's hues run from 0 to 179


@dataclass(frozen=True, kw_only=True)
class SceneParameters:
    size: tuple[int, int] = (640, 360)
    fps: int = 25
    seconds: float = 6
    object_count: int = 8
    height_range: tuple[int, int] = (50, 90)  # pixels
    aspect_ratio: float = 0.55
    speed: float = 0.8  # object heights per second
    velocity_noise: float = 0.3  # standard deviation, as a fraction of `speed`
    growth_rate: float = 0.04  # standard deviation of the log height's change per second
    camera_speed: float = 0  # standard deviation, in pixels per second
    occluder_count: int = 2
    occluder_width: int = 50  # pixels


class Scene:
    """Objects that pass behind pillars and each other. A higher index is nearer to the camera.

    `boxes` (frame, object, 4) and `occluders` (frame, occluder, 4) are in image pixels.
    """

    def __init__(self, parameters, seed):
        self.parameters, self._seed = parameters, seed
        rng, size = np.random.default_rng(seed), np.array(parameters.size)
        frame_count, count = round(parameters.seconds * parameters.fps), parameters.object_count
        times = (np.arange(frame_count) - frame_count // 2)[:, None, None] / parameters.fps

        def integrate_noise(*shape):
            """The path of a smooth random velocity of unit variance; 0 on the middle frame."""
            velocity = rng.normal(size=(frame_count, *shape))
            velocity = gaussian_filter1d(velocity, 0.25 * parameters.fps, axis=0)
            path = (velocity / velocity.std()).cumsum(axis=0) / parameters.fps
            return path - path[frame_count // 2]

        heights = np.exp(rng.uniform(*np.log(parameters.height_range), (count, 1)))
        headings = np.column_stack([rng.choice([-1, 1], count), rng.normal(0, 0.25, count)])
        paths = times * headings * rng.uniform(0.5, 1.5, (count, 1))
        paths += parameters.velocity_noise * integrate_noise(count, 2) * [1, 0.5]
        self.camera = (parameters.camera_speed * integrate_noise(2) * [1, 0.3]).round().astype(int)
        centers = rng.uniform(0.15, 0.85, (count, 2)) * size + parameters.speed * heights * paths
        centers -= self.camera[:, None]
        growth = np.exp(times * rng.normal(0, parameters.growth_rate, (count, 1)))
        sizes = heights * growth * [parameters.aspect_ratio, 1]
        self.boxes = np.concat([centers - sizes / 2, centers + sizes / 2], axis=2)
        left = np.linspace(0, size[0], parameters.occluder_count + 2)[1:-1] - self.camera[:, :1]
        right = left + parameters.occluder_width
        self.occluders = np.stack(np.broadcast_arrays(left, 0, right, size[1]), axis=2)

    @property
    def ground_truth(self):
        """Each object, occluded or not, while at least half of it is inside the image."""
        clipped = np.clip(self.boxes, 0, self.parameters.size * 2)
        frame, index = np.nonzero(compute_area(clipped) >= compute_area(self.boxes) / 2)
        return Tubelets(box=clipped[frame, index], frame=frame, id=index + 1)

    def compute_visibility(self):
        """(frame, object): the fraction of each box outside its largest occluder."""
        count, boxes = self.parameters.object_count, self.boxes[:, :, None]
        others = np.concat([self.boxes, self.occluders], axis=1)[:, None]
        corners = np.maximum(boxes, others)[..., :2], np.minimum(boxes, others)[..., 2:]
        overlap = compute_area(np.concat(corners, axis=3)) / compute_area(boxes)
        is_nearer = np.arange(others.shape[2]) > np.arange(count)[:, None]
        return 1 - (overlap * is_nearer).max(axis=2)

    def simulate_detections(self, box_noise=0.05, false_positives_per_frame=1.5):
        """Boxes with noise, misses and low scores under occlusion, and false positives.

        `box_noise` is each edge's standard deviation, as a fraction of the box's side.
        """
        rng, truth = np.random.default_rng([self._seed, 1]), self.ground_truth
        visibility = self.compute_visibility()[truth.frame, truth.id - 1]
        logits = 7 * visibility - 4.5 + rng.normal(0, 1, len(truth))
        is_detected = (logits > -2) & (rng.random(len(truth)) > 0.08)
        # A false positive is a displaced copy of a real box, for 1 to 3 frames.
        count = round(false_positives_per_frame * len(self.boxes) / 2)
        rows, lengths = rng.integers(len(truth), size=count), rng.integers(1, 4, count)
        offsets = np.tile(rng.normal(0, self.parameters.height_range[1], (count, 2)), 2)
        false_frames = [
            truth.frame[row] - np.arange(n) for row, n in zip(rows, lengths, strict=True)
        ]
        frame = np.concat([truth.frame[is_detected], *false_frames])
        box = np.concat([truth.box[is_detected], (truth.box[rows] + offsets).repeat(lengths, 0)])
        box += rng.normal(0, box_noise, box.shape) * np.tile(box[:, 2:] - box[:, :2], 2)
        box = np.clip(box, 0, self.parameters.size * 2)
        logits = np.concat([logits[is_detected], rng.normal(-0.7, 1, lengths.sum())])
        detections = Detections(box=box, frame=frame, score=1 / (1 + np.exp(-logits)))
        return detections[(frame >= 0) & (compute_area(box) > 0)]

    def render_images(self):
        """RGB images of saturated, textured objects; the background and the pillars are gray."""
        rng, (width, height) = np.random.default_rng([self._seed, 2]), self.parameters.size
        origins = self.camera - self.camera.min(axis=0)
        background = make_texture(rng, *(origins.max(axis=0) + self.parameters.size), 12, (40, 200))
        pillar = make_texture(rng, self.parameters.occluder_width, height, 8, (20, 90))
        sprites = []
        for index in range(self.parameters.object_count):
            hsv = make_texture(rng, 48, 64, 8, (110, 255))
            hsv[..., :2] = index % HUE_COUNT * HUE_STEP, 220
            sprites.append(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))
        sprites += [pillar] * self.parameters.occluder_count
        layers = np.concat([self.boxes, self.occluders], axis=1).round().astype(int)
        for (x, y), boxes in zip(origins, layers, strict=True):
            image = background[y : y + height, x : x + width].copy()
            for sprite, (x1, y1, x2, y2) in zip(sprites, boxes, strict=True):
                region = image[max(y1, 0) : max(y2, 0), max(x1, 0) : max(x2, 0)]
                patch = cv2.resize(sprite, (x2 - x1, y2 - y1))[max(-y1, 0) :, max(-x1, 0) :]
                region[:] = patch[: region.shape[0], : region.shape[1]]
            yield image

    def write_video(self, path):
        # With one thread, the encoder's output does not depend on the number of cores.
        options = {"crf": "16", "preset": "ultrafast", "threads": "1"}
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", self.parameters.fps, options)
            stream.codec_context.width, stream.codec_context.height = self.parameters.size
            for image in self.render_images():
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            container.mux(stream.encode())
        return path


def compute_area(boxes):
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)


def make_texture(rng, width, height, cell_size, value_range):
    coarse = rng.integers(*value_range, (height // cell_size, width // cell_size), np.uint8)
    return cv2.cvtColor(cv2.resize(coarse, (width, height)), cv2.COLOR_GRAY2RGB)

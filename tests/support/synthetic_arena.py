"""Simulated animals before a fixed camera, with their true boxes."""

import cv2
import numpy as np

FPS = 25


def simulate_paths(count, frame_count, side, length, seed=0, min_distance=0.45, speed=0.06):
    """Correlated random walks as (frames, animals, 3): x, y and heading.

    Animals repel each other within `min_distance` body lengths, so they touch and overlap a little.
    `speed` is in body lengths per frame.
    """
    rng = np.random.default_rng(seed)
    position = rng.uniform(length, side - length, (count, 2))
    heading, turn, paths = rng.uniform(0, 2 * np.pi, count), np.zeros(count), []
    for _ in range(frame_count + 20):
        turn = 0.9 * turn + rng.normal(0, 0.02, count)
        outward = position - side / 2
        is_near_wall = np.abs(outward).max(axis=1) > side / 2 - 1.5 * length
        heading += turn + 0.2 * is_near_wall * np.sign(
            np.sin(np.arctan2(-outward[:, 1], -outward[:, 0]) - heading)
        )
        position += speed * length * np.column_stack([np.cos(heading), np.sin(heading)])
        offsets = position[:, None] - position
        distances = np.linalg.norm(offsets, axis=2, keepdims=True) + 1e-9
        position += (offsets / distances * np.maximum(min_distance * length - distances, 0)).sum(
            1
        ) / 2
        position = position.clip(length / 2, side - length / 2)
        paths.append(np.column_stack([position, heading]))
    return np.array(paths[20:])


def render_arena(paths, side, length, levels=(200,), background_level=60, lighting=None, seed=0):
    """The RGB frames of `paths`, and the true boxes as (frames, animals, 4).

    Animals take their gray `levels` in turn. `lighting` maps (time in 0..1, x in 0..1) to a gain.
    """
    rng = np.random.default_rng(seed)
    texture = cv2.resize(rng.normal(0, 8, (side // 8, side // 8)), (side, side))
    noise = rng.normal(0, 2, (7, side, side)).astype(np.float32)
    frames, box = [], np.empty((*paths.shape[:2], 4))
    for index, animals in enumerate(paths):
        image = (texture + background_level).astype(np.float32)
        for animal, (x, y, heading) in enumerate(animals):
            axes = round(8 * length), round(3.2 * length)  # in sixteenths of a pixel
            outline = cv2.ellipse2Poly(
                (round(16 * x), round(16 * y)), axes, round(np.degrees(heading)), 0, 360, 15
            )
            cv2.fillConvexPoly(image, outline, levels[animal % len(levels)], shift=4)
            box[index, animal] = *outline.min(axis=0) / 16, *outline.max(axis=0) / 16 + 1
        if lighting:
            image *= lighting(index / len(paths), np.linspace(0, 1, side))
        gray = (image + noise[index % len(noise)]).clip(0, 255).astype(np.uint8)
        frames.append(cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB))
    return frames, box

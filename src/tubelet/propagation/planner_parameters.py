"""The region planner's tuned constants."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlannerParameters:
    """Times are in seconds, and lengths in detector input pixels unless stated otherwise."""

    # Scores
    confident_score: float = 0.5
    min_hint_score: float = 0.3  # at a sufficient scale; it falls with the scale
    min_propagated_score: float = 0.2
    min_reported_score: float = 0.05
    min_flow_confidence: float = 0.3  # of a box that is reported without being examined
    # Scales
    max_scale: float = 2.0  # of a crop: more upsampling adds false positives, not detail
    sufficient_scale_fraction: float = 0.6  # of the scale that gives an object `object_size`
    tiny_fraction: float = 0.45  # of the typical side
    tiny_side: float = 72.0  # frame pixels: see `apply_scene_prior`
    padding: float = 0.3  # round a box, as a multiple of its side
    min_padding: float = 16.0
    # The price of a pixel, in examinations of an object, and the budget that it enforces
    min_pixel_price: float = 6e-6
    max_pixel_price: float = 6e-5
    initial_pixel_price: float = 1e-5
    max_price_factor: float = 3.5  # see `compute_price_factor`
    crop_budget: float = 2.2  # mean pixels a keyframe, as a multiple of `max_detail` squared
    max_budget_factor: float = 2.5  # by which one keyframe may exceed the mean
    exhaustive_budget_factor: float = 0.33  # as every frame is then a keyframe
    reference_fps: float = 24.0  # a lower frame rate gets fewer pixels a second
    # The weights of targets
    age_exponent: float = 1.5
    hint_weight: float = 0.6
    part_weight: float = 0.1
    blob_weight: float = 0.4
    mandatory_blob_weight: float = 3.0
    static_rates: tuple[float, float] = (0.15, 0.34)  # of aging, with a fixed and a moving camera
    # Discovery
    overview_intervals: tuple[float, float] = (4.0, 1.4)  # with a fixed and a moving camera
    max_crop_fractions: tuple[float, float] = (0.7, 0.35)  # on a regular and an extra keyframe
    reduced_overview_fraction: float = 5 / 6  # of the resolution, in a scene of large objects
    coarse_overview_interval: float = 1.9
    min_scan_interval: float = 5.5
    max_scan_interval: float = 30.0
    min_scan_yield: float = 0.3  # new small objects per known one, below which scans slow down
    # Memory
    occlusion_timeout: float = 1.6  # for which a missed object is still searched for
    rejection_timeout: float = 3.0  # for which a rejected hint is not examined again

"""The tuned constants of the single-object tracker. They were chosen on OTB sequences."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AppearanceParameters:
    context_scale: float = 4.5  # a search region's side, in object sizes
    decay_seconds: float = 1.7  # the time constant of a sample's weight
    template_seconds: float = 0.27  # the initial box's weight at the start, in seconds of video
    template_weight: float = 0.15  # and its fraction of every later update
    initial_iterations: int = 25
    update_iterations: int = 4


@dataclass(frozen=True, kw_only=True)
class MotionParameters:
    velocity_seconds: float = 0.3  # the time constant of the velocity's running average
    coasting_seconds: float = 0.5  # and of its decay while the object is missing
    # Above `min_speed` object sizes per second, flow slower than this ratio of it is refused.
    min_speed: float = 1.0
    min_speed_ratio: float = 0.25


@dataclass(frozen=True, kw_only=True)
class ViterbiParameters:
    """A node's reward is its score, clipped to `max_score`, minus `min_score`."""

    min_score: float = 0.2
    max_score: float = 1.2
    jump_cost: float = 0.25
    gap_cost: float = 0.2
    base_tolerance: float = 0.4  # the scale of a jump, in object sizes
    tolerance_per_second: float = 1.5  # added during the first second of a gap
    beam_width: int = 10


@dataclass(frozen=True, kw_only=True)
class ScaleParameters:
    log_step: float = 0.13  # between the levels of a scale pyramid
    decay_seconds: float = 2.2
    template_weight: float = 0.25  # of the initial patch, against the running average
    min_curvature: float = 0.04  # damps the step at a flat peak of similarity
    deep_interval_seconds: float = 0.25
    hog_gain: float = 1.2
    deep_gain: float = 1.2
    aspect_gain: float = 0.7
    error_noise: float = 0.06  # of a log change; only clearly larger errors are remembered


@dataclass(frozen=True, kw_only=True)
class RegistrationParameters:
    min_match_quality: float = 0.33  # of a point; about a normalized cross-correlation of 0.7
    inlier_pixels: float = 1.3
    exact_match_quality: float = 0.76
    inlier_range: tuple[float, float] = 0.08, 0.2  # of exact inliers, for weights 0 and 1
    # The same if the context region fits the transform too: the inliers may then be background.
    background_inlier_range: tuple[float, float] = 0.5, 0.8
    noise: tuple[float, ...] = 0.04, 0.04, 0.07, 0.07  # center, in box sides; log size
    max_center_distance: float = 0.3  # from the correlation filter's peak, in box sides


@dataclass(frozen=True, kw_only=True)
class RefinerParameters:
    augmentation_count: int = 8
    max_shift: float = 0.22  # of an augmented crop, in box sides
    max_log_scale: float = 0.25
    temperature: float = 0.1  # of the softmax over cosine similarities
    correlation_range: tuple[float, float] = 0.6, 0.9  # of a fit, for weights 0 and 1


@dataclass(frozen=True, kw_only=True)
class IdentityParameters:
    """Evidence and belief are log-odds that a box shows the object."""

    similarity_weight: float = 10.0
    contrast_weight: float = 6.0
    distractor_weight: float = 8.0
    bias: float = -4.7
    min_distractor_similarity: float = 0.4  # dissimilar distractors are no evidence for a box
    static_margin_weight: float = 30.0
    min_static_similarity: float = 0.8  # a box may share less with what was there before
    memory: float = 0.5  # the fraction of the belief that a continuous trajectory passes on
    max_belief: float = 4.0  # the limit before that
    continuity_evidence: float = 1.5  # for unbroken strong peaks since a believed sample
    gallery_evidence: float = 0.5  # a crop needs this evidence and belief to enter the gallery
    gallery_belief: float = 2.5
    # Distractors are examined only in this range of evidence, and after every discontinuity.
    ambiguous_evidence_range: tuple[float, float] = -3.0, 1.0
    rejection_evidence: float = -1.0
    rejection_seconds: float = 0.3  # for which lower evidence is reused at the same position
    interval_seconds: float = 0.45  # between samples at a high score
    min_interval_seconds: float = 0.15  # and otherwise


@dataclass(frozen=True, kw_only=True)
class SmoothingParameters:
    flow_error: float = 0.1  # of a step by a confident object's own flow, relative to other steps
    size_sigma_seconds: float = 0.12
    size_lag_seconds: float = 0.12  # of the causal scale estimator; the sizes are advanced by it
    size_noise: float = 0.12  # smaller changes of log size from the initial box are mostly error
    refiner_sigma_seconds: float = 0.65
    refiner_gain: tuple[float, ...] = 0.8, 0.8, 1.1, 1.1  # center; log size
    max_refiner_offset: float = 0.8
    truncation_weight: float = 0.8  # of the larger of the two log size offsets, in the smaller
    refiner_noise: tuple[float, ...] = 0.03, 0.03, 0.14, 0.14  # center, in box sides; log size
    registration_sigma_seconds: float = 0.15
    decision_score: float = 0.3  # the score that maps to a probability of 0.5
    score_slope: float = 8.0


@dataclass(frozen=True, kw_only=True)
class TrackerParameters:
    """Scores are fractions of the reference peak, a running average of the object's peaks."""

    high_score: float = 0.7  # above it, optical flow may propagate the box between searches
    medium_score: float = 0.55
    min_update_score: float = 0.3
    initial_reference_peak: float = 0.55
    min_reference_peak: float = 0.25
    reference_peak_seconds: float = 1.7
    search_seconds: float = 0.15  # the longest time between searches
    max_propagation_distance: float = 0.5  # and the longest distance, in object sizes
    warmup_seconds: float = 0.15  # at the start, every frame is searched and trained on
    global_search_seconds: float = 0.4  # the time after a loss at which the whole frame is tiled
    lost_seconds: float = 1.5  # the time by which a re-detection needs `medium_score`
    candidate_count: int = 4
    searches_per_update: int = 3
    exclusion_iou: float = 0.4
    continuity_iou: float = 0.2  # with the box that optical flow predicted
    # A candidate is accepted if these log-odds plus the identity belief are positive.
    score_log_odds: float = 4.0  # for each unit of score above `medium_score`
    continuity_log_odds: float = 1.5  # until `global_search_seconds` after a loss
    distance_log_odds: float = -1.2  # times log(1 + distance in object sizes)
    evidence_reward: float = 0.25  # for each unit of log-odds, if the trajectory is uncertain
    max_verifications: int = 2  # in one search
    refuted_belief: float = -3.5  # below it a continuous trajectory is neither kept nor trained on

    appearance: AppearanceParameters = AppearanceParameters()
    motion: MotionParameters = MotionParameters()
    viterbi: ViterbiParameters = ViterbiParameters()
    scale: ScaleParameters = ScaleParameters()
    registration: RegistrationParameters = RegistrationParameters()
    refiner: RefinerParameters = RefinerParameters()
    identity: IdentityParameters = IdentityParameters()
    smoothing: SmoothingParameters = SmoothingParameters()

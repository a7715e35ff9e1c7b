"""The tuned constants of background subtraction."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BackgroundParameters:
    """Contrast is the objects' peak difference from the background, measured in each video."""

    # Segmentation, by hysteresis: an object is a blob that holds a core.
    core_contrast_fraction: float = 0.4
    outline_contrast_fraction: float = 0.1
    outline_noise_multiple: float = 4.0  # of the noise's standard deviation
    min_outline_threshold: float = 6.0  # gray levels
    min_faint_contrast: float = 0.2  # of the clearest object's, for another to count
    min_polarity_fraction: float = 0.85  # of the difference's energy, to ignore the other sign
    min_ghost_edge_ratio: float = 1.5
    # Sizes, in pixels at the working resolution, of the square with a typical core's area.
    min_working_size: float = 14.0
    min_object_size: float = 2.5
    # Separation. Areas are multiples of a typical core's area.
    min_area: float = 0.2
    max_single_area: float = 1.35
    min_surplus_area: float = 0.45  # that a blob needs for one more object
    max_area_spread: float = 1.6  # upper quartile over lower, for objects of one size
    occlusion_timeout: float = 0.5  # seconds for which one object may hide another whole
    # A fixed camera.
    max_camera_shift: float = 0.01  # of the frame's longer side
    change_threshold: float = 12.0  # gray levels; not estimated, as a pan would pass for noise
    max_foreground_fraction: float = 0.35

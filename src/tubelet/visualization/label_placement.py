"""Greedy label placement that avoids overlaps within one frame."""

BANDS_PER_LABEL = 4  # horizontal bands in a label's height


class LabelLayout:
    """An occupancy grid: each horizontal band is a bit mask of its occupied pixel columns."""

    def __init__(self, width: int, height: int, label_height: int) -> None:
        self._width, self._label_height = width, label_height
        self._max_y = max(height - label_height, 0) // 2 * 2
        self._occupied = [0] * (BANDS_PER_LABEL * (height // label_height + 2))

    def allocate_position(self, box: list[int], width: int) -> tuple[int, int]:
        """The top left corner for a label of `box` that is `width` pixels wide.

        It is above the box if that is free, else inside its top, else at its bottom.
        """
        left, top, _, bottom = box
        height = self._label_height
        x = max(min(left, (self._width - width) // 2 * 2), 0)
        columns, default_y = ((1 << width) - 1) << x, top - height if top >= height else top
        for candidate_y in (default_y, default_y + height, bottom, bottom - height, default_y):
            y = min(max(candidate_y, 0), self._max_y)
            first_band = y * BANDS_PER_LABEL // height
            band_range = slice(first_band, first_band + BANDS_PER_LABEL)
            bands = self._occupied[band_range]
            if not (bands[0] | bands[-1]) & columns:
                break
        self._occupied[band_range] = [band | columns for band in bands]
        return x, y

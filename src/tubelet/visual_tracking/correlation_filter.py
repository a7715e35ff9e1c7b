"""A spatially regularized, multi-channel discriminative correlation filter."""

from functools import cache

import numpy as np

from tubelet.core.boxes import Array

RIDGE_ALPHA = 0.02
WHITENING_EXPONENT = 0.15  # each principal component is divided by this power of its variance
KERNEL_RADIUS = 0.45  # in object sizes; one cell is added
TAPER_FRACTION = 0.15  # of a map's side, over which its Tukey window falls to zero


class CorrelationFilter:
    """Scores square feature maps, shaped (N, cells, cells, channels).

    Positions and sizes are x, y in fractions of a map's side. The normal equations of a convolution
    decouple by spatial frequency, so any number of samples takes one Gram matrix per frequency.
    """

    def __init__(
        self, initial_maps: Array, size: Array, channel_count: int, sigma: float, origin: float
    ) -> None:
        """Creates a filter with zero weights.

        Args:
            initial_maps: The samples from which the principal components are computed.
            size: The object's width and height.
            channel_count: The number of principal components to keep.
            sigma: The standard deviation of the Gaussian target, in object sizes.
            origin: The position of the first cell's center.
        """
        self._cell_count = cell_count = initial_maps.shape[1]
        self._basis = _fit_principal_components(initial_maps, channel_count)
        self._origin = origin
        self._sigma = max(sigma * float(np.sqrt(size.prod())), 0.5 / cell_count)
        self._kx, self._ky = _compute_frequencies(cell_count)
        # Only non-negative x frequencies are stored; the positive ones stand for two.
        self._multiplicity = np.where(self._kx > 0, 2, 1).astype(np.float32)

        positions = np.arange(cell_count) / cell_count
        edge_distances = 0.5 - abs(positions + 0.5 / cell_count - 0.5)
        taper = np.sin(np.pi / 2 * np.minimum(edge_distances / TAPER_FRACTION, 1))
        self._map_dft = _compute_dft_matrices(cell_count, positions, positions, taper, taper)

        # A cosine window penalizes weights far from the object's center, which are background.
        radii = np.minimum(KERNEL_RADIUS * size * cell_count + 1, 0.45 * cell_count)
        xs, ys = (np.arange(-int(radius), int(radius) + 1) for radius in radii)
        x_window = np.cos(np.pi / 2 * xs / (radii[0] + 0.5))
        y_window = np.cos(np.pi / 2 * ys / (radii[1] + 0.5))
        self._kernel_dft = _compute_dft_matrices(
            cell_count, xs / cell_count, ys / cell_count, x_window, y_window
        )
        self._gain = float(1 / np.sqrt((x_window @ x_window) * (y_window @ y_window)))

        spectrum_shape = len(self._ky), len(self._kx), channel_count
        self._weights = np.zeros((len(ys), len(xs), channel_count), np.float32)
        self._gram = np.zeros((*spectrum_shape, channel_count), np.complex64)
        self._target = np.zeros(spectrum_shape, np.complex64)
        self._kernel = self._target.copy()

    def encode_features(self, maps: Array) -> Array:
        """Projects, centers and normalizes `maps`, and returns their spectra."""
        count, area = len(maps), self._cell_count**2
        reduced = maps.reshape(count, area, -1) @ self._basis
        reduced -= np.full((1, area), 1 / area, np.float32) @ reduced
        flat = reduced.reshape(count, -1)
        flat *= self._gain / np.sqrt(np.vecdot(flat, flat) + 1e-3)[:, None]
        return _apply_dft(reduced.reshape(*maps.shape[:3], -1), *self._map_dft)

    def compute_scores(self, spectra: Array, side: int) -> Array:
        """Response maps, (N, side, side), near 1 on the object. Cell k lies at k / `side`."""
        x_matrix, y_matrix = _compute_inverse_dft_matrices(self._cell_count, side, self._origin)
        return (y_matrix @ (np.vecdot(self._kernel, spectra) * self._multiplicity) @ x_matrix).real

    def update_weights(
        self, spectra: Array, centers: Array, weights: Array, decay: float, iteration_count: int
    ) -> None:
        """Adds samples to `decay` times the earlier ones, and refits by conjugate gradients.

        `centers`, (N, 2), are the object's positions in `spectra`, and `weights` is (N,).
        """
        kx, ky = self._kx[:, None], self._ky[:, None, None]
        x, y = (centers - self._origin).T
        mass = 2 * np.pi * self._sigma**2
        peaks = np.exp(2j * np.pi * (kx * x + ky * y) - np.pi * mass * (kx**2 + ky**2))
        samples = np.ascontiguousarray(np.moveaxis(spectra, 0, 2))
        weighted = (samples * weights.astype(np.float32)[:, None]).mT
        self._gram *= decay
        self._gram += weighted @ samples.conj()
        self._target *= decay
        self._target += np.matvec(weighted, (mass * self._cell_count * peaks).astype(np.complex64))
        self._run_conjugate_gradients(iteration_count)
        self._kernel = _apply_dft(self._weights, *self._kernel_dft)

    def _run_conjugate_gradients(self, iteration_count: int) -> None:
        x_matrix, y_matrix = self._kernel_dft
        x_adjoint, y_adjoint = x_matrix.conj().T * self._multiplicity, y_matrix.conj().T

        def apply_adjoint(spectrum: Array) -> Array:
            rows = y_adjoint @ spectrum.reshape(len(spectrum), -1)
            return (x_adjoint @ rows.reshape(-1, *spectrum.shape[1:])).real

        def apply_normal_matrix(weights: Array) -> Array:
            spectrum = _apply_dft(weights, x_matrix, y_matrix)
            return apply_adjoint(np.matvec(self._gram, spectrum)) + RIDGE_ALPHA * weights

        residual = apply_adjoint(self._target) - apply_normal_matrix(self._weights)
        direction, error = residual.copy(), np.vdot(residual, residual)
        for _ in range(iteration_count):
            if error < 1e-12:
                break
            product = apply_normal_matrix(direction)
            step_size = error / np.vdot(direction, product)
            self._weights += step_size * direction
            residual -= step_size * product
            error, previous_error = np.vdot(residual, residual), error
            direction = residual + error / previous_error * direction


def _compute_frequencies(cell_count: int) -> tuple[Array, Array]:
    max_frequency = (cell_count - 1) // 2
    return np.arange(max_frequency + 1), np.arange(-max_frequency, max_frequency + 1)


def _compute_dft_matrices(
    cell_count: int, xs: Array, ys: Array, x_gain: Array | float = 1, y_gain: Array | float = 1
) -> tuple[Array, Array]:
    kx, ky = _compute_frequencies(cell_count)
    x_matrix = np.exp(-2j * np.pi * np.outer(kx, xs)) * x_gain
    y_matrix = np.exp(-2j * np.pi * np.outer(ky, ys)) * y_gain
    return x_matrix.astype(np.complex64), y_matrix.astype(np.complex64)


@cache
def _compute_inverse_dft_matrices(cell_count: int, side: int, origin: float) -> tuple[Array, Array]:
    positions = np.arange(side) / side - origin
    x_matrix, y_matrix = _compute_dft_matrices(cell_count, positions, positions, 1 / cell_count)
    return x_matrix.conj(), y_matrix.conj().T


def _apply_dft(maps: Array, x_matrix: Array, y_matrix: Array) -> Array:
    """A 2-D DFT as two matrix products, which accepts a small kernel without padding."""
    rows = x_matrix @ maps
    *batch, height, width, depth = rows.shape
    return (y_matrix @ rows.reshape(*batch, height, -1)).reshape(*batch, -1, width, depth)


def _fit_principal_components(maps: Array, count: int) -> Array:
    flat = maps.reshape(-1, maps.shape[-1])
    flat = flat - flat.mean(axis=0)
    variances, axes = np.linalg.eigh(flat.T @ flat / len(flat))
    variances = np.maximum(variances[-count:], 1e-4 * variances[-1] + 1e-6)
    return (axes[:, -count:] / variances**WHITENING_EXPONENT).astype(np.float32)

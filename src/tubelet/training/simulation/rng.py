"""The random number generator of the simulator."""

import numpy as np
from scipy.signal import lfilter

from tubelet.core.boxes import Array


class SimulationRng(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def sample_log_uniform(self, low: float, high: float) -> float:
        """Returns a log-uniform sample between `low` and `high`."""
        return float(np.exp(self.uniform(np.log(low), np.log(high))))

    def sample_bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def sample_correlated_noise(
        self, shape: tuple[int, ...], correlation_rows: float, order: int = 2
    ) -> Array:
        """Returns unit-variance autoregressive noise along axis 0. Order 2 is differentiable."""
        decay = np.exp(-1 / max(correlation_rows, 1e-3))
        initial = self.standard_normal((1, *shape[1:]))
        noise = self.standard_normal(shape) * np.sqrt(1 - decay**2)
        noise = lfilter([1], [1, -decay], noise, axis=0, zi=decay * initial)[0]
        if order == 1:
            return noise
        start = (initial + self.standard_normal(initial.shape)) / 2
        smooth = lfilter([1 - decay], [1, -decay], noise, axis=0, zi=decay * start)[0]
        return smooth * (1 + decay) / np.sqrt(1 + decay**2)

"""The likelihood ratio of one random effect, or of correlations, where the groups are few.

Take m equal groups whose means are normal, and let the coefficients leave d of their degrees of
freedom. The means' sums of squares and products are then Wishart, and Bartlett's decomposition
splits off the last effect. Its regression on k earlier effects leaves a sum of squares Q. If the
effect has no variance, Q is the noise in a mean times chi2(d - k).

Let that noise be estimated on n degrees of freedom, and let y be Q / m over the estimate. Under the
null hypothesis, the ratio for the effect and its k correlations is then chi2(k) + g(y), with

    g(y) = (m + n) log((m y + n) / (m + n)) - m log y        for y > 1, and 0 otherwise.

For the correlations alone it is -m log of Wilks's lambda, which is chi2(k) once Bartlett's
d - k / 2 - 1 takes the place of m. As m grows, these become the usual mixture and chi2(k). For
unequal groups, m is Satterthwaite's count.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import special, stats

from .._common.arrays import Array

#: The n of binomial noise, which is known.
KNOWN_NOISE = 1e8
#: Of Gauss-Legendre's rule, for the convolution.
_POINTS = 40
#: So many invert g to rounding. Beyond the largest log y, the tail is zero.
_NEWTON_STEPS, _LARGEST = 8, 600.0


@dataclass(frozen=True)
class FewGroups:
    #: m, d, k and n above.
    groups: float
    df: float
    correlations: int
    noise_df: float = KNOWN_NOISE

    @property
    def bartlett_factor(self) -> float:
        """What a ratio of the correlations alone is multiplied by."""
        return max(self.df - self.correlations / 2 - 1, 0.5) / self.groups

    def _variance_tail(self, ratio: Array | float) -> Array:
        """Return P(g(y) > ratio), by Newton's method on log y, in which g is convex."""
        m, n = self.groups, self.noise_df
        log_y = np.log1p(ratio / m + np.sqrt(2 * ratio / m))
        for _ in range(_NEWTON_STEPS):
            excess = m * np.expm1(log_y) / (m + n)
            g, slope = (m + n) * np.log1p(excess) - m * log_y, n * (excess / (1 + excess))
            log_y = np.minimum(log_y - (g - ratio) / slope, _LARGEST)
        df = max(self.df - self.correlations, 1.0)
        return np.asarray(special.fdtrc(df, n, np.exp(log_y) * m / df))

    def pvalue_of_effect(self, ratio: float) -> float:
        """Return P(chi2(k) + g(y) > ratio), for a ratio above zero."""
        if not self.correlations:
            return float(self._variance_tail(ratio))
        # With chi2(k) at ratio sin^2, the convolution has a smooth integrand.
        points, weights = leggauss(_POINTS)
        angle = (points + 1) * np.pi / 4
        own = ratio * np.sin(angle) ** 2
        masses = stats.chi2.pdf(own, self.correlations) * ratio * np.sin(2 * angle) * np.pi / 4
        below = (weights * masses) @ self._variance_tail(ratio - own)
        return float(special.chdtrc(self.correlations, ratio) + below)

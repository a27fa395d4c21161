"""Clusters in the joint intensity space, and the motion that draws the points towards them (sections 3.2 and 3.3).

Values are (members, points) arrays on a common scale. A member that does not cover a point is marginalised out there.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_MOST_PATTERNS = 12
_LEAST_SD = 0.01
_CURVATURE_STRIDE = 4  # the normal matrix only sets the steps' lengths, so a part of the points will do


@dataclass(frozen=True, eq=False)
class Coverage:
    """Points sorted by which members cover them. Pattern g holds for the points from ``bounds[g]`` to the next."""

    patterns: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, inside: np.ndarray) -> tuple["Coverage", np.ndarray]:
        """Also returns the points' order. One with a rare pattern takes the fullest common one within its own."""
        bits = 1 << np.arange(len(inside))
        codes, which, counts = np.unique(bits @ inside, return_inverse=True, return_counts=True)
        common = codes[np.argsort(-counts, kind="stable")]
        common = common[np.bitwise_count(common) > 1][:_MOST_PATTERNS]
        fullness = np.bitwise_count(common) * (codes[:, None] & common == common)
        chosen = np.column_stack([np.zeros(len(codes)), fullness]).argmax(1)[which]
        order, ends = np.argsort(chosen, kind="stable"), np.cumsum(np.bincount(chosen, minlength=len(common) + 1))
        return cls(common[:, None] & bits > 0, ends - ends[0]), order[ends[0] :]


def _bisect(values: np.ndarray, count: int) -> np.ndarray:
    """First clusters: the heaviest is cut across its longest axis until there are enough."""

    def weight(group: np.ndarray) -> float:
        return float(values[:, group].var(1).sum() * len(group) ** 1.5) if len(group) else 0.0

    groups = [np.arange(values.shape[1])]
    weights = [weight(groups[0])]
    for _ in range(count - 1):
        heaviest = int(np.argmax(weights))
        group, _ = groups.pop(heaviest), weights.pop(heaviest)
        centred = values[:, group] - values[:, group].mean(1, keepdims=True)
        upper = np.linalg.eigh(centred @ centred.T)[1][:, -1] @ centred > 0
        groups += [group[upper], group[~upper]]
        weights += map(weight, groups[-2:])
    shares = np.zeros((count, values.shape[1]), np.float32)
    for row, group in zip(shares, groups, strict=True):
        row[group] = 1
    return shares


class Mixture:
    """Gaussian clusters. ``hard`` is the paper's method: the nearest cluster (7), with the covariance penalty (6).

    Every sum over points is a matrix product with the points' second-degree monomials.
    """

    def __init__(self, values: np.ndarray, coverage: Coverage, clusters: int, hard: bool) -> None:
        self._coverage, self._hard, self._upper = coverage, hard, np.triu_indices(len(values) + 1)
        some = values[:, :: values.shape[1] // 4000 + 1]
        self._fit(self._symmetric(_bisect(some, clusters) @ self._monomials(some).T))
        for _ in range(3):
            self.model(values)

    def _monomials(self, values: np.ndarray) -> np.ndarray:
        extended = np.vstack([values, np.ones(values.shape[1], np.float32)])
        return extended[self._upper[0]] * extended[self._upper[1]]

    def _symmetric(self, packed: np.ndarray) -> np.ndarray:
        (rows, columns), size = self._upper, self._upper[0][-1] + 1
        full = np.empty((*packed.shape[:-1], size, size))
        full[..., rows, columns] = full[..., columns, rows] = packed
        return full

    def _fit(self, moments: np.ndarray) -> None:
        self.sizes, members = moments[:, -1, -1] + 1e-6, moments.shape[-1] - 1
        sizes = self.sizes[:, None, None]
        self.means = moments[:, :-1, -1] / sizes[:, 0]
        scatter = moments[:, :-1, :-1] / sizes - self.means[:, :, None] * self.means[:, None]
        self.covariances = self._metrics = scatter + np.eye(members) * (_LEAST_SD**2 + 0.05 / (sizes + 1))
        if self._hard:
            # The optimum of (6). Its constant is set so that the typical cluster keeps its own size.
            log_scales = np.linalg.slogdet(self.covariances)[1] / members
            log_gamma = np.average(np.log(self.sizes) - members * log_scales, weights=self.sizes)
            log_alphas = (np.log(self.sizes) + log_scales - log_gamma) / (members + 1)
            self._metrics = self.covariances * np.exp(log_alphas - log_scales)[:, None, None]

    def _assign(self, scores: np.ndarray) -> np.ndarray:
        if self._hard:
            return (scores.argmax(0) == np.arange(len(scores))[:, None]).astype(np.float32)
        shares = np.exp(np.maximum(scores - scores.max(0), -30))
        return shares / shares.sum(0)

    def model(self, values: np.ndarray) -> np.ndarray:
        """Assign the points, and fit the clusters to them again.

        Returns each point's [Σ⁻¹ | -Σ⁻¹μ], averaged over its clusters, as (members, members + 1, points).
        """
        (rows, columns), members, patterns = self._upper, len(values), self._coverage.patterns
        seen = patterns[:, None, :, None] & patterns[:, None, None, :]
        marginals = np.where(seen, self._metrics, np.eye(members))
        precisions = np.linalg.inv(marginals) * seen
        centring = np.concatenate([np.broadcast_to(np.eye(members), self._metrics.shape), -self.means[..., None]], 2)
        pulls = precisions @ centring
        forms = -0.5 * centring.mT @ pulls
        if not self._hard:
            forms[..., -1, -1] += np.log(self.sizes) - 0.5 * np.linalg.slogdet(marginals)[1]
        coefficients = (forms[..., rows, columns] * (2 - (rows == columns))).astype(np.float32)
        flat_pulls = pulls.reshape(*pulls.shape[:2], -1).astype(np.float32)
        sums, mean_pulls = [], np.empty((flat_pulls.shape[-1], values.shape[1]), np.float32)
        for pattern, (start, stop) in enumerate(pairwise(self._coverage.bounds)):
            monomials = self._monomials(values[:, start:stop])
            shares = self._assign(coefficients[pattern] @ monomials)
            sums.append(shares @ monomials.T)
            np.matmul(flat_pulls[pattern].T, shares, out=mean_pulls[:, start:stop])
        self._fit(self._completed(self._symmetric(np.array(sums)), pulls, precisions).sum(0))
        return mean_pulls.reshape(members, members + 1, -1)

    def _completed(self, moments: np.ndarray, pulls: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """The moments that are expected once the members that miss a point are predicted from those that cover it."""
        prediction = np.zeros(moments.shape)
        prediction[..., :-1, :] = self._metrics @ pulls
        prediction[..., :-1, -1] += self.means
        prediction[..., -1, -1] = 1
        unexplained = self.covariances - self.covariances @ precisions @ self._metrics
        completed = prediction @ moments @ prediction.mT
        completed[..., :-1, :-1] += moments[..., -1:, -1:] * unexplained
        return completed

    def unscatter(self, values: np.ndarray, gradients: np.ndarray, flows: np.ndarray) -> np.ndarray:
        """Model, then solve (13) for every member's step at once. The steps sum to zero.

        ``gradients`` is (members, 3, points); ``flows`` is how each motion parameter moves each point.
        """
        pulls, members, parameters = self.model(values), len(values), len(flows)
        forces = np.einsum("den,en->dn", pulls[:, :-1], values) + pulls[:, -1]
        slopes = (gradients * forces[:, None]).reshape(members, -1) @ flows.reshape(parameters, -1).T
        some = np.s_[..., ::_CURVATURE_STRIDE]
        changes = np.einsum("dan,pan->dpn", gradients[some].copy(), flows[some].copy())
        weights = pulls[:, :-1][some].copy()
        normal = _CURVATURE_STRIDE * np.hstack(
            [(changes * weights[:, e, None]).reshape(members * parameters, -1) @ changes[e].T for e in range(members)]
        )
        relative = np.kron(np.eye(members) - 1 / members, np.eye(parameters))
        normal = relative @ normal @ relative
        normal += (1e-4 * normal.diagonal().mean() + 1e-30) * np.eye(len(normal))
        return -np.linalg.solve(normal, relative @ slopes.ravel()).reshape(members, parameters)

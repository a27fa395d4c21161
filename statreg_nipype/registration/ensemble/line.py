"""One cluster along a line, for many members of one contrast, such as the frames of a time series.

Each member is a multiple of a common image, plus an offset and its own noise. The normal equations (13) then fall
apart into one block a member, and time and memory grow in proportion to the number of members.
"""

import numpy as np

_LEAST_GAIN = 0.2  # a member less like the rest stays put; it would never come to rest, and is seen to afterwards


class Line:
    def __init__(self, values: np.ndarray, inside: np.ndarray) -> None:
        self._inside, ones = inside.astype(np.float32), np.ones(len(values), np.float32)
        self._gains, self._offsets, self._noise = ones, 0 * ones, ones
        for _ in range(2):
            self.model(values)

    def _common(self, values: np.ndarray) -> np.ndarray:
        """The least-squares common image at each point, from the members that cover it."""
        weights = self._gains / self._noise
        total = (weights * self._gains) @ self._inside + np.float32(1e-3)
        return np.einsum("dn,d...n->...n", weights[:, None] * self._inside, values) / total

    def model(self, values: np.ndarray) -> np.ndarray:
        """Fit the cluster again, and return the residuals."""
        common, covered = self._common(values - self._offsets[:, None]), values * self._inside
        design = np.vstack([common, np.ones_like(common)])
        normal = (self._inside @ (design[:, None] * design).reshape(4, -1).T).reshape(-1, 2, 2)
        fitted = np.linalg.solve(normal + 1e-3 * np.eye(2), (covered @ design.T)[..., None])[..., 0].astype(np.float32)
        self._gains, self._offsets = fitted.T
        residuals = covered - (fitted @ design) * self._inside
        noise = np.einsum("dn,dn->d", residuals, residuals) / (normal[:, 1, 1] + 1)
        self._noise = np.maximum(noise, np.median(noise) / 2 + np.float32(1e-8))  # or one member would become the line
        return residuals

    def unscatter(self, values: np.ndarray, gradients: np.ndarray, flows: np.ndarray) -> np.ndarray:
        """As ``Mixture.unscatter``. The gradients are the common image's, with far less noise than a member's own."""
        residuals = self.model(values)
        changes = np.einsum("an,pan->pn", self._common(gradients), flows)
        # Members cover nearly the same points, so their normal matrices differ only by their gains.
        normal = ((changes * self._inside.mean(0)) @ changes.T).astype(float)
        normal += (1e-4 * normal.diagonal().mean() + 1e-30) * np.eye(len(normal))
        steps = -np.linalg.solve(normal, changes @ residuals.T).T / np.maximum(self._gains, _LEAST_GAIN)[:, None]
        return (steps - np.median(steps, axis=0)) * (self._gains > _LEAST_GAIN)[:, None]

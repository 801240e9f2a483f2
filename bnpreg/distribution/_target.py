"""Undoing a scikit-learn transformer of y, whose range and slope must be found numerically."""

from collections.abc import Callable
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._typing import Floats
from bnpreg.distribution._base import Distribution
from bnpreg.distribution._recorded import Clipped
from bnpreg.distribution._transformed import Transformed

POLE_REACH = 1e3  # how far y may go towards a pole, in multiples of its typical size


def undo_transformer(base: Distribution, transformer: Any) -> Distribution:
    """The distribution of y, given that of transformer.transform(y).

    Mass that falls outside the transformer's range, as a negative square root would, becomes a
    point mass on the nearest possible y.
    """
    typical = base[:: max(1, len(base) // 16)].quantiles([0.05, 0.5, 0.95]).ravel()
    transform = TargetTransform(transformer, typical)
    return Clipped(Transformed(base, transform), *transform.y_range)


class TargetTransform:
    """The monotone branch of a transformer that holds the `typical` transformed values."""

    def __init__(self, transformer: Any, typical: Floats) -> None:
        self.transformer = transformer
        self.scale = np.ptp(typical) or np.abs(typical).max() or 1.0
        candidates = np.concatenate([typical, np.abs(typical)])
        on_branch = np.isclose(self._to_z(self._to_y(candidates)), candidates, 0, self.scale / 10)
        if not on_branch.any():
            raise ValueError("The target transformer's inverse does not undo it.")
        for_choice = on_branch[: len(typical)] if on_branch[: len(typical)].any() else on_branch
        anchors = np.sort(candidates[: len(for_choice)][for_choice])
        anchor = anchors[len(anchors) // 2]
        self.decreasing = self._falls_at(anchor)
        size = np.abs(self._to_y(anchors)).max()
        self.z_range = np.array([self._end(anchor, side, size) for side in (-1, 1)])
        self.y_range = np.sort(self.inverse(self.z_range))

    def forward(self, y: Floats) -> Floats:
        z = self._to_z(np.where((self.y_range[0] < y) & (y < self.y_range[1]), y, np.nan))
        ends = self.z_range[::-1] if self.decreasing else self.z_range
        z = np.select([y <= self.y_range[0], y >= self.y_range[1]], ends, z.clip(*self.z_range))
        return np.where(np.isinf(y), -y if self.decreasing else y, z)

    def inverse(self, z: Floats) -> Floats:
        z = np.clip(z, *self.z_range)
        return np.where(np.isinf(z), -z if self.decreasing else z, self._to_y(z))

    def log_derivative(self, y: Floats) -> Floats:
        z = self.forward(y)
        room = np.minimum(z - self.z_range[0], self.z_range[1] - z)
        step = np.clip(1e-4 * room, 1e-9 * self.scale, 1e-5 * self.scale) + 1e-10 * np.abs(z)
        low, high = (np.clip(z + shift, *self.z_range) for shift in (-step, step))
        # Where the inverse is flat, y is tied; its density is as high as floats can resolve.
        rise = np.maximum(np.abs(self.inverse(high) - self.inverse(low)), np.spacing(np.abs(y)))
        return np.where(np.isfinite(z), np.log(high - low) - np.log(rise), -np.inf)

    def _to_z(self, y: ArrayLike) -> Floats:
        return _elementwise(self.transformer.transform, y)

    def _to_y(self, z: ArrayLike) -> Floats:
        return _elementwise(self.transformer.inverse_transform, z)

    def _falls_at(self, z: float) -> bool:
        steps = self.scale * np.logspace(-8, 2, 11)
        rises = np.nan_to_num(self._to_y(z + steps) - self._to_y(z - steps))
        return bool(rises[(rises != 0).argmax()] < 0)

    def _end(self, anchor: float, side: int, size: float) -> float:
        """How far z can go from `anchor` with y still finite and moving the same way."""
        direction = -side if self.decreasing else side
        z = anchor + side * self.scale * np.append(0, np.logspace(-4, 8, 200))
        for zoom in range(10):
            y = direction * self._to_y(z)
            with np.errstate(invalid="ignore"):
                sound = np.isfinite(y[1:]) & (np.diff(y) >= -1e-12 * np.abs(y[1:]))
            last = y[: 1 + np.logical_and.accumulate(sound).sum()].argmax()
            if zoom == 0 and last == len(z) - 1:
                return side * np.inf
            end, z = z[last], np.linspace(z[max(last - 1, 0)], z[min(last + 1, len(z) - 1)], 129)
        if abs(end) < 1e-12 * self.scale and np.isfinite(self._to_y(0.0)):
            return 0.0
        # At a pole, as in Box-Cox with a negative power, y is infinite; stop short of it.
        near, at = self._to_y([end - 1e-3 * (end - anchor), end])
        if abs(at) / POLE_REACH > max(abs(near), size):
            return float(self._to_z(np.sign(at) * POLE_REACH * size))
        return end


def _elementwise(method: Callable[[Floats], Any], values: ArrayLike) -> Floats:
    """Call a transformer, which wants a column of finite numbers; others give NaN."""
    values = np.asarray(values, dtype=float)
    result, finite = np.full(values.shape, np.nan), np.isfinite(values)
    if finite.any():
        with np.errstate(all="ignore"), catch_warnings(action="ignore", category=UserWarning):
            result[finite] = _where_defined(method, values[finite])
    return result


def _where_defined(method: Callable[[Floats], Any], values: Floats) -> Floats:
    """Some transformers refuse a whole column for one value outside their domain."""
    try:
        return np.asarray(method(values[:, None])).ravel()
    except ValueError:
        if len(values) == 1:
            return np.array([np.nan])
        return np.concatenate([_where_defined(method, half) for half in np.array_split(values, 2)])

"""Carrying each posterior draw's fields from the training sites to other points."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.distribution import Distribution, NormalMixture
from bnpreg.regression._base.predictive import Rescaled
from bnpreg.spacetime._covariance import Covariance, distinct_rows
from bnpreg.spacetime._field_sampler import Fields, covariances
from bnpreg.spacetime._gaussian import draw_centred, root, solve
from bnpreg.spacetime._joint import Joint
from bnpreg.spacetime._readings import Noise
from bnpreg.spacetime._sitewise_sampler import choices

BLOCK_CELLS = 2**23  # of each of the weights, means and deviations that are kept for reuse
MAX_JOINT_ROWS = 5_000


@dataclass(frozen=True)
class Targets:
    """The rows to predict."""

    points: Floats  # the distinct places
    twins: Ints  # the training site at each, or -1
    place: Ints  # (rows,): an index into `points`
    replicate: Ints  # (rows,): -1 for a new one
    features: Floats

    @classmethod
    def of(cls, sites: Floats, points: Floats, replicate: Ints, features: Floats) -> "Targets":
        points, place = distinct_rows(points + 0.0)  # so that -0.0 is 0.0
        index = {site.tobytes(): j for j, site in enumerate(sites + 0.0)}
        twins = np.array([index.get(point.tobytes(), -1) for point in points])
        return cls(points, twins, place, replicate, features)

    def take(self, rows: Ints) -> "Targets":
        used, place = np.unique(self.place[rows], return_inverse=True)
        return Targets(
            self.points[used], self.twins[used], place, self.replicate[rows], self.features[rows]
        )


def predictive(design: Plain, draws: Arrays, fields: Fields, targets: Targets) -> Distribution:
    """New readings at the targets, in the user's units."""
    kriging = Kriging(design, draws, fields, targets)
    components = Rescaled(kriging, design["location"], design["scale"])
    rows = np.arange(len(targets.place), dtype=float)[:, None]
    return Joint(NormalMixture(components, rows, kriging.n_draws), kriging.simulate)


def own_surfaces(draw: Arrays, replicates: Ints | slice = slice(None)) -> Floats:
    """The surface that each replicate takes at each site, in one draw."""
    if "latent" in draw:
        return np.take_along_axis(draw["surfaces"], choices(draw["latent"][replicates]), axis=0)
    return draw["surfaces"][draw["labels"][replicates]]


@dataclass(frozen=True)
class Kriged:
    """A process at some points, given its values at all the sites."""

    gains: Floats  # (sites, points)
    cross: Floats
    prior: Floats  # the variances before conditioning
    left: Floats  # and after


class Kriging:
    """Components for `targets` on the standardised scale, and samples in the user's units.

    Each draw costs a factorisation whatever the number of rows, so rows are computed in large
    blocks, and the last block is kept.
    """

    def __init__(self, design: Plain, draws: Arrays, fields: Fields, targets: Targets) -> None:
        self.design, self.fields, self.targets = design, fields, targets
        self.n_draws = draws["coef"].shape[0] * draws["coef"].shape[1]
        self.draws = {k: v.reshape(self.n_draws, *v.shape[2:]) for k, v in draws.items()}
        self.width = draws["surfaces"].shape[2]
        if not design["sitewise"] and targets.replicate.min() >= 0:
            self.width = 1
        cells = max(self.n_draws * self.width, len(design["sites"]))
        self.block_size = max(1, BLOCK_CELLS // cells)
        self.kept: tuple[int, Floats] = (-1, np.empty(0))

    def __call__(self, rows: Floats) -> Components:
        """The components of the targets at these positions."""
        blocks, within = np.divmod(rows.astype(np.intp).ravel(), self.block_size)
        result = np.empty((3, len(blocks), self.n_draws, self.width))
        distinct = np.unique(blocks)
        if len(distinct) > 2:  # scattered rows would each pay for a block
            result = self._components(self.targets.take(rows.astype(np.intp).ravel()))
        else:
            for block in distinct:
                result[:, blocks == block] = self._block(block)[:, within[blocks == block]]
        return result[0], result[1], result[2]

    def _block(self, block: int) -> Floats:
        kept = self.kept
        if kept[0] != block:
            stop = min((block + 1) * self.block_size, len(self.targets.place))
            targets = self.targets.take(np.arange(block * self.block_size, stop))
            kept = self.kept = block, self._components(targets)
        return kept[1]

    def _each_draw(self, chosen: Ints, targets: Targets) -> Iterator["OneDraw"]:
        kernels = covariances(self.design)
        for d in chosen:
            draw = {name: values[d] for name, values in self.draws.items()}
            yield OneDraw(draw, kernels, self.fields, targets)

    def _components(self, targets: Targets) -> Floats:
        result = np.zeros((3, len(targets.place), self.n_draws, self.width))
        for d, draw in enumerate(self._each_draw(np.arange(self.n_draws), targets)):
            for target, part in zip(result[:, :, d], draw.components(self.width), strict=True):
                target[:] = part
        return result

    def simulate(self, rows: Ints, size: int, rng: np.random.Generator) -> Floats:
        """Joint samples, each under one draw; rows without a replicate share one new one."""
        if len(rows) > MAX_JOINT_ROWS:
            raise ValueError(
                f"At most {MAX_JOINT_ROWS} rows can be sampled jointly, but there are {len(rows)}. "
                "Select some first."
            )
        chosen, samples = rng.integers(self.n_draws, size=size), np.empty((size, len(rows)))
        distinct, counts = np.unique(chosen, return_counts=True)
        draws = self._each_draw(distinct, self.targets.take(rows))
        for d, count, draw in zip(distinct, counts, draws, strict=True):
            samples[chosen == d] = draw.sample(count, rng)
        return self.design["location"] + self.design["scale"] * samples


class OneDraw:
    def __init__(
        self, draw: Arrays, kernels: dict[str, Covariance], fields: Fields, targets: Targets
    ) -> None:
        self.draw, self.kernels, self.fields, self.targets = draw, kernels, fields, targets
        self.sitewise, self.old = "latent" in draw, np.flatnonzero(targets.replicate >= 0)
        self.variance = draw.get("variance", np.ones(len(draw["surfaces"])))
        self.ratio = draw.get("common_ratio", 0.0)
        self.trend = targets.features @ draw["coef"]

    def _krige(self, name: str) -> Kriged:
        kernel, theta = self.kernels[name], self.draw[f"{name}_kernel"]
        cross, prior = kernel.towards(theta, self.targets.points, self.targets.twins)
        gains = solve(root(kernel.matrix(theta)), cross.T)
        return Kriged(gains, cross, prior, (prior - np.sum(gains.T * cross, axis=1)).clip(0))

    def _noise(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The noise's mean and variance in each row; the old rows' gains and covariances."""
        kernel, theta, targets = self.kernels["noise"], self.draw["noise_kernel"], self.targets
        cross, prior = kernel.towards(theta, targets.points, targets.twins)
        mean, variance = np.zeros(len(targets.place)), prior[targets.place]
        gains = cross = cross[targets.place[self.old]]
        if len(self.old):
            owners = targets.replicate[self.old]
            noise = Noise(self.fields.readings, kernel.matrix(theta))
            gains = noise.solve(owners, cross[:, None])[0][:, 0]
            distinct, inverse = np.unique(owners, return_inverse=True)
            mean[self.old] = np.einsum("ns,ns->n", gains, self._residuals(distinct)[inverse])
            left = variance[self.old] - np.einsum("ns,ns->n", gains, cross)
            variance[self.old] = np.maximum(left, 1e-9 * variance[self.old])
        return mean, variance, gains, cross

    def _residuals(self, replicates: Ints) -> Floats:
        draw, features = self.draw, self.fields.features
        features = features[replicates] if len(features) > 1 else features
        return (
            self.fields.values[replicates]
            - features @ draw["coef"]
            - own_surfaces(draw, replicates)
        )

    def _latent_means(self, kriged: Kriged) -> Floats:
        """Of shape (rows, surfaces - 1)."""
        centre, targets = self.draw["latent_means"], self.targets
        means = np.tile(centre, (len(targets.place), 1))
        known = self.draw["latent"][targets.replicate[self.old]] - centre[:, None]
        means[self.old] += np.einsum("nks,sn->nk", known, kriged.gains[:, targets.place[self.old]])
        return means

    def components(self, width: int) -> Components:
        place, old = self.targets.place, self.old
        surface, (shift, noise, *_) = self._krige("surface"), self._noise()
        heights = (self.draw["surfaces"] @ surface.gains).T
        slots = np.tile(np.arange(width), (len(place), 1))
        if self.sitewise:
            kriged = self._krige("choice")
            variances = kriged.prior[place]
            variances[old] = kriged.left[place[old]]
            sticks = ndtr(self._latent_means(kriged) / np.sqrt(variances + 1e-30)[:, None])
            weights = np.column_stack([sticks, np.ones(len(place))])
            weights[:, 1:] *= np.cumprod(1 - sticks, axis=1)
        else:
            weights = np.tile(self.draw["weights"][:width], (len(place), 1))
            weights[old] = np.arange(width) == 0
            slots[old, 0] = self.draw["labels"][self.targets.replicate[old]]
        scales, left = self.variance[slots], surface.left[place, None]
        means = heights[place[:, None], slots] + (self.trend + shift)[:, None]
        return weights, means, np.sqrt((self.ratio + scales) * left + scales * noise[:, None])

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        targets, surface = self.targets, self._krige("surface")
        shift, _, gains, cross = self._noise()
        n_surfaces = len(self.variance)
        errors = draw_centred(self._left("surface", surface), (size, n_surfaces + 1), rng)
        heights = self.draw["surfaces"] @ surface.gains + np.sqrt(self.ratio) * errors[:, -1:]
        heights += np.sqrt(self.variance)[:, None] * errors[:, :-1]
        if self.sitewise:
            kriged = self._krige("choice")
            centres = self._latent_means(kriged)
            spreads = self._left("choice", None), self._left("choice", kriged)

        samples = np.empty((size, len(targets.place)))
        for replicate in np.unique(targets.replicate):
            rows = np.flatnonzero(targets.replicate == replicate)
            place = targets.place[rows]
            noise = self.kernels["noise"].among(self.draw["noise_kernel"], targets.points[place])
            if replicate >= 0:
                among_old = self.old.searchsorted(rows)
                noise -= gains[among_old] @ cross[among_old].T
            if self.sitewise:
                spread = spreads[int(replicate >= 0)][np.ix_(place, place)]
                latent = centres[rows].T + draw_centred(spread, (size, n_surfaces - 1), rng)
                labels = choices(latent)
            elif replicate >= 0:
                labels = np.full((size, 1), self.draw["labels"][replicate])
            else:
                labels = rng.choice(n_surfaces, (size, 1), p=self.draw["weights"])
            samples[:, rows] = heights[np.arange(size)[:, None], labels, place]
            samples[:, rows] += np.sqrt(self.variance[labels]) * draw_centred(noise, (size,), rng)
        return samples + self.trend + shift

    def _left(self, name: str, kriged: Kriged | None) -> Floats:
        """The covariance among the points, given the sites if `kriged`."""
        prior = self.kernels[name].among(self.draw[f"{name}_kernel"], self.targets.points)
        return prior if kriged is None else prior - kriged.cross @ kriged.gains

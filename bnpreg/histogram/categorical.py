"""Smoothing counts over categories."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bnpreg._inputs.columns import Column, as_labels, spells_number
from bnpreg._typing import Floats
from bnpreg.histogram._arguments import as_rng, column_names, read_counts, read_observations
from bnpreg.histogram._base import HistogramEstimator, tabulate
from bnpreg.histogram.generators import Generator, as_generator


class MarkovStickBreaking(HistogramEstimator):
    """A histogram whose bins borrow from their neighbours in a graph.

    Parameters
    ----------
    generator : Generator, array-like or sparse matrix
        The graph, as from `path`, `cycle`, `dirichlet`, `product` or `from_adjacency`.
    categories : list, or list of lists for a table, optional
        The label of each bin, in the generator's order. By default they are 0, 1, ...
    strength : float or "auto", default=1.0
        A factor on the generator; "auto" maximises the evidence.
    method : {"auto", "exact", "particles", "sticks"}, default="auto"
        "auto" is exact where that is quick, and otherwise takes the cheaper sampler.
    effort : float, default=1.0
        Scales the work that a sampler may do, which by default is a few seconds' worth.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    mean_ : ndarray of shape bin_shape
        The posterior mean, which is also the law of the next observation.
    mean_error_ : ndarray of shape bin_shape
        Its Monte Carlo standard error; zero for the exact method.
    tv_error_ : float
        The expected total variation between `mean_` and the exact mean.
    log_evidence_, log_evidence_error_ : float or None
        The log probability of the observations in a given order, and its spread between a
        sampler's independent runs. None where that spread is above 1.5.
    prior_mean_, counts_ : ndarray of shape bin_shape
    categories_ : list of ndarray
        The labels along each axis.
    strength_ : float
    generator_ : Generator
        The generator times `strength_`.
    method_ : str

    Examples
    --------
    >>> from bnpreg.histogram import MarkovStickBreaking, path
    >>> MarkovStickBreaking(path(3, 1.0)).fit([0, 0, 2]).mean_.round(3)
    array([0.529, 0.208, 0.262])
    """

    categories_: list[NDArray[Any]]

    _parameter_constraints = HistogramEstimator._parameter_constraints | {
        "generator": "no_validation",
        "categories": ["array-like", None],
    }

    def __init__(
        self,
        generator: Any,
        *,
        categories: Any = None,
        strength: float | str = 1.0,
        method: str = "auto",
        effort: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.generator = generator
        self.categories = categories
        self.strength = strength
        self.method = method
        self.effort = effort
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit to observed categories, of shape (n_samples,) or (n_samples, n_axes)."""
        generator, categories = self._design()
        columns, names = read_observations(X)
        if len(columns) != len(categories):
            raise ValueError(
                f"X must have one column for each axis of the bins, whose shape is "
                f"{generator.bin_shape}; got {len(columns)}. For counts, use fit_counts."
            )
        bins = map(_find, columns, column_names(names, len(columns)), categories)
        counts = tabulate(bins, generator.bin_shape)
        return self._fit(generator, counts, names, categories_=categories)

    def fit_counts(self, counts: ArrayLike) -> Self:
        """Fit to the number of observations in each bin, in the generator's order.

        A pandas Series or DataFrame, as from `value_counts` or `crosstab`, goes by its labels.
        """
        generator, categories = self._design()
        if len(getattr(counts, "axes", [])) == len(categories):
            counts = _align(counts, categories, by_label=self.categories is not None)
        counts = read_counts(counts, generator.bin_shape, "counts")
        return self._fit(generator, counts, None, categories_=categories)

    def score_samples(self, X: Any) -> Floats:
        """The log predictive probability of each observation."""
        return self._log_mean(map(_find, *self._read_new(X), self.categories_))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> NDArray[Any]:
        """Draw categories from `mean_`, of shape (n_samples,) or (n_samples, n_axes)."""
        bins = self._sample_bins(n_samples, as_rng(random_state))
        columns = [labels[index] for labels, index in zip(self.categories_, bins, strict=True)]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def _design(self) -> tuple[Generator, list[NDArray[Any]]]:
        self._validate_params()
        generator = as_generator(self.generator)
        shape = generator.bin_shape
        if self.categories is None:
            return generator, [np.arange(size) for size in shape]
        nested = len(self.categories) and np.ndim(next(iter(self.categories)))
        axes = [_labels(axis) for axis in (self.categories if nested else [self.categories])]
        if (sizes := tuple(map(len, axes))) != shape:
            raise ValueError(f"categories must name bins of shape {shape}; got {sizes}.")
        return generator, axes


def _labels(categories: Any) -> NDArray[Any]:
    """One axis's labels, read just as observations are."""
    column = as_labels(read_observations(list(categories))[0][0], "categories")
    labels = [column.values[code] for code in column.codes]
    if None in labels or len(set(labels)) < len(labels):
        raise ValueError(f"categories must be distinct and not missing; got {labels}.")
    return np.array(labels, object if any(isinstance(label, str) for label in labels) else None)


def _find(column: Column, name: str, categories: NDArray[Any]) -> NDArray[np.intp]:
    """The bin of each observation."""
    labels, known = as_labels(column, name), categories.tolist()
    # A number may have been written as text on one side only, or in single precision.
    bins = {spelling: i for i, label in enumerate(known) for spelling in _spellings(label)}
    bins |= {label: i for i, label in enumerate(known)}
    for label in labels.values:
        if label is None:
            raise ValueError(f"{name!r} has missing values, which belong to no bin. Drop them.")
        if label not in bins:
            shown = known if len(known) <= 8 else f"{known[0]!r}, {known[1]!r}, ..., {known[-1]!r}"
            raise ValueError(f"{name!r} holds {label!r}, which is outside the categories {shown}.")
    return np.array([bins[label] for label in labels.values])[labels.codes]


def _align(counts: Any, categories: list[NDArray[Any]], by_label: bool) -> Any:
    """Put labelled counts in the order of the categories, with 0 for those that are absent."""
    bins = []
    for axis, known in zip(counts.axes, categories, strict=True):
        labels = list(axis)
        # An axis of full length whose labels say nothing about bins is taken in its order.
        unrelated = not by_label or labels == list(range(len(labels)))
        if len(labels) == len(known) and unrelated and set(labels) != set(known):
            # value_counts orders by frequency, which is no order of bins.
            if counts.ndim == 1 and counts.name == "count" and not axis.is_monotonic_increasing:
                raise ValueError(
                    f"The labels of counts, such as {labels[0]!r}, do not say which bin each is. "
                    "Set categories to the labels in the generator's order."
                )
            bins.append(np.arange(len(known)))
        else:
            bins.append(_find(read_observations(labels)[0][0], "counts", known))
    aligned = np.zeros([len(known) for known in categories], np.intp)
    np.add.at(
        aligned, np.ix_(*bins), read_counts(counts, counts.shape, "counts").reshape(counts.shape)
    )
    return aligned


def _spellings(label: Any) -> list[Any]:
    if isinstance(label, str):
        return [float(label)] if spells_number(label) else []
    return [str(label), float(np.float32(label))] if isinstance(label, float) else [str(label)]

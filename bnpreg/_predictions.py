"""The `predict` methods of any regressor that can predict a distribution."""

from abc import ABCMeta, abstractmethod
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from bnpreg._saving import VersionedEstimator
from bnpreg._typing import Floats


class DistributionRegressor(RegressorMixin, VersionedEstimator, metaclass=ABCMeta):
    """A regressor whose predictions all come from `predict_distribution`; X may hold NaN."""

    y_grid_: Floats

    @abstractmethod
    def predict_distribution(self, X: Any) -> Any:
        """The predictive distribution of y for each row."""

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The predictive mean.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new response.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only if `return_std`.
        """
        distribution = self.predict_distribution(X)
        return (distribution.mean(), distribution.std()) if return_std else distribution.mean()

    def predict_density(self, X: Any, y_grid: ArrayLike | None = None) -> Floats:
        """The predictive density of every row on one grid.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
        y_grid : array-like of shape (n_points,), default=`y_grid_`

        Returns
        -------
        ndarray of shape (n_samples, n_points)
        """
        distribution = self.predict_distribution(X)
        # Several responses have no default grid, and their distribution says so.
        return distribution.density(getattr(self, "y_grid_", None) if y_grid is None else y_grid)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> Floats:
        """Predictive quantiles, in the order asked.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
        quantiles : array-like of shape (n_levels,), default=(0.05, 0.5, 0.95)
            Levels between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, n_levels)
        """
        return self.predict_distribution(X).quantiles(quantiles)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

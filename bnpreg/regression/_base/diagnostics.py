"""The diagnostics of a mixture regressor, which follow its predictions at a few rows."""

from abc import ABC, abstractmethod
from typing import Any

from sklearn.utils import estimator_html_repr

from bnpreg._table import Table
from bnpreg._typing import Arrays, Ints
from bnpreg.distribution import Distribution
from bnpreg.posterior._convergence import diagnose, predictive_traces, quantile_error
from bnpreg.regression._base import report


class PredictiveDiagnostics(ABC):
    draws_: Arrays
    chain_models_: Ints

    @abstractmethod
    def _followed(self, X: Any) -> Any:
        """The predictive distribution at these rows, or if None, at those that the model keeps."""

    def _advice_when_truncated(self) -> str:
        return "try a larger max_components"

    def _by_response(self, X: Any) -> dict[str, Distribution]:
        """The distribution of each response, by the prefix of its traces' names."""
        whole = self._followed(X)
        if isinstance(whole, Distribution):
            return {"": whole}
        return {f"y{j} ": whole.marginal(j) for j in range(whole.n_responses)}

    def _monte_carlo_error(self) -> float:
        n_chains = len(self.chain_models_)
        return max(quantile_error(part, n_chains) for part in self._by_response(None).values())

    def traces(self, X: Any = None) -> Arrays:
        """Draws of quantities that do not depend on how components are numbered.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features), optional
            The rows to follow. The default is ten training rows, which the model keeps.

        Returns
        -------
        dict of ndarray
            The predictive "mean", "5% quantile", "median", "95% quantile" and "density at
            median", of shape (chain, draw, row); and each sampled parameter that is a single
            number, of shape (chain, draw).
        """
        traces = {
            prefix + name: trace
            for prefix, part in self._by_response(X).items()
            for name, trace in predictive_traces(part, len(self.chain_models_)).items()
        }
        return traces | report.scalar_traces(self.draws_)

    def summary(self, X: Any = None) -> Table:
        """Diagnostics of each of :meth:`traces`, and how close any truncation is to binding.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features), optional
            The rows to follow. The default is ten training rows.

        Returns
        -------
        Table
            The posterior "mean" and "sd" and the Monte Carlo error "mcse", averaged over rows;
            the median over rows of the bulk "ess" and the rank-normalised "r_hat"; and the
            "worst r_hat". R-hat is NaN unless two chains sample the same model.
        """
        return diagnose(self.traces(X), self.chain_models_, report.notes(self))

    def _html_repr(self) -> str:
        overview = report.overview_html(self) if hasattr(self, "draws_") else ""
        return estimator_html_repr(self) + overview

"""What a fitted model says about its own chains: a warning, a summary and a notebook view."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bnpreg._inputs.notices import warn
from bnpreg._table import Table
from bnpreg._typing import Arrays, Ints
from bnpreg.posterior._convergence import MAX_ERROR
from bnpreg.posterior._models import column_relevance

MIN_SWEEPS = 50
MIN_DRAWS = 20
N_RELEVANT = 10


def warn_if_imprecise(
    model: Any, n_sweeps: int, error: str = "its quantiles is {:.2f} of the predictive spread"
) -> None:
    """`error` says what the model's `monte_carlo_error_` measures."""
    name, n_draws = type(model).__name__, np.prod(next(iter(model.draws_.values())).shape[:2])
    # Chains that have not left their common start agree with each other, and are all wrong.
    if n_sweeps < MIN_SWEEPS or n_draws < MIN_DRAWS:
        message = (
            f"The chains of {name} are too short to judge their Monte Carlo error: {n_sweeps} "
            f"sweeps each and {n_draws} draws in all, where {MIN_SWEEPS} and {MIN_DRAWS} are "
            "the least. Raise n_warmup and n_draws."
        )
    elif model.monte_carlo_error_ > MAX_ERROR:
        message = (
            f"The chains of {name} disagree: the Monte Carlo error of "
            f"{error.format(model.monte_carlo_error_)}, above {MAX_ERROR}. Raise n_warmup and "
            "n_draws. If that does not help, the chains are in different modes, so raise n_chains."
        )
    else:
        return
    warn(message, ConvergenceWarning)


def scalar_traces(draws: Arrays) -> Arrays:
    """The sampled parameters that are single numbers, and so belong to no component."""
    return {
        name: values.copy()
        for name, values in draws.items()
        if values.ndim == 2 and values.dtype.kind in "iuf" and values.min() < values.max()
    }


def cluster_counts(model: Any) -> Ints:
    """The number of occupied components in each draw that has labels."""
    labels = model.label_draws_.reshape(-1, model.label_draws_.shape[-1])
    return np.array([np.count_nonzero(np.bincount(draw[draw >= 0])) for draw in labels])


def notes(model: Any) -> list[str]:
    n_chains, n_draws = next(iter(model.draws_.values())).shape[:2]
    counts, limit = cluster_counts(model), model.max_components_
    lines = [
        f"Chains: {n_chains}, of {n_draws} draws each.",
        f"Monte Carlo error of quantiles: {model.monte_carlo_error_:.3f} of the predictive spread"
        + (", which is too much." if model.monte_carlo_error_ > MAX_ERROR else "."),
        f"Occupied components: {counts.mean():.1f} on average, at most {counts.max()}.",
    ]
    if limit is not None:
        full = np.mean(counts >= limit)
        lines.append(
            f"Truncation at {limit}: reached in {full:.0%} of draws"
            + (f"; {model._advice_when_truncated()}." if full > 0.05 else ".")
        )
    if len(set(model.chain_models_)) > 1:
        lines.append("Chains sample different models; R-hat compares only chains of one model.")
    return lines


def overview_html(model: Any) -> str:
    """Cheap enough to show whenever the model is the last line of a cell."""
    n_rows, n_columns = model.label_draws_.shape[-1], model.n_features_in_
    lines = [f"Fitted to {model.response_name_}: {n_rows} rows, {n_columns} columns."]
    html = Table({"posterior": lines + notes(model)})._repr_html_()
    if (table := column_relevance(model)) is not None:
        html += Table({name: column[:N_RELEVANT] for name, column in table.items()})._repr_html_()
    return html

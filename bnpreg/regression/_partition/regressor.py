"""What the product partition regressors share: all but their experts."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit
from sklearn.utils._param_validation import StrOptions

from bnpreg._inputs import Training
from bnpreg._samplers.sampler import Sampler
from bnpreg._samplers.urn.driver import Jump, UrnSampler
from bnpreg._samplers.urn.factors import Expert, Similarity
from bnpreg._samplers.urn.normal import LearnedSimilarity
from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.regression._base.priors import (
    AUTO,
    CONCENTRATION_CONSTRAINTS,
    POSITIVE,
    fixed_or_gamma,
    is_auto,
    prior_vector,
)
from bnpreg.regression._base.regressor import MixtureRegressor
from bnpreg.regression._partition.prediction import PartitionMixture
from bnpreg.regression._partition.relevance import (
    features,
    learn_features,
    normal_scores,
    starting_logits,
    typical_logit,
)
from bnpreg.regression._partition.similarities import (
    SIMILARITY_CONSTRAINTS,
    SimilarityPriors,
    similarity_builder,
)

N_PROBES = 64
N_PROBE_DRAWS = 2  # per chain
COLUMN_LISTS = ("features", "source"), ("plugin", "columns")

ExpertBuilder = Callable[[list[Similarity]], Expert]
"""From a chain's similarities, the learned one first, to its expert."""


@dataclass(kw_only=True, repr=False, eq=False)
class PartitionRegressor(SimilarityPriors, MixtureRegressor):
    """A regression on a random partition whose prior favours clusters of similar rows."""

    relevance: Any = None
    cohesion: str = "dp"
    concentration: float | None = None
    concentration_prior: Any = "auto"
    sd_max: float | None = None
    mean_prior: Any = "auto"
    mean_sd_max: float | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MixtureRegressor._parameter_constraints,
        **SIMILARITY_CONSTRAINTS,
        **CONCENTRATION_CONSTRAINTS,
        "relevance": [Real, "array-like", None],
        "cohesion": [StrOptions({"dp", "uniform"})],
        "sd_max": [POSITIVE, None],
        "mean_prior": ["array-like", AUTO],
        "mean_sd_max": [POSITIVE, None],
    }
    _typical_relevance: ClassVar[float]

    @abstractmethod
    def _expert_design(self, data: Training, kinds: list[Any]) -> tuple[Plain, set[str]]:
        """The expert's part of the design, and the similarity settings that it borrows."""

    @staticmethod
    @abstractmethod
    def _expert_builder(design: Plain, data: Training) -> ExpertBuilder:
        """Prepare the data once; return a cheap, picklable function."""

    @staticmethod
    def _jumps(design: Plain, n_rows: int, similarities: list[Similarity]) -> list[Jump]:
        """Moves of many rows at once, to make before each sweep."""
        return []

    def _is_straight(self) -> bool:
        return False

    def _learn_design(self, data: Training, rng: np.random.Generator) -> Plain:
        kinds = self._similarity_kinds(data)
        design, borrowed = self._expert_design(data, kinds)
        learned = np.flatnonzero([kind == "learned" for kind in kinds])
        if len(learned):
            adapts = self.relevance is None
            rules = learn_features(data.X, data.n_levels, learned, data.y, screened=adapts)
            design["features"] = rules
            if adapts:
                design["typical_logit"] = typical_logit(rules, data.X, self._typical_relevance)
        return design | {
            "similarities": self._fixed_similarities(data, kinds, borrowed),
            "relevance": self._given_relevance(len(kinds), bool(len(learned))),
            "learned": learned,
            "seed": int(rng.integers(2**63)),
            "concentration": self._concentration(kinds),
            "uniform_cohesion": self.cohesion == "uniform",
            "probes": data.X[rng.permutation(len(data.y))[:N_PROBES]],
        }

    def _given_relevance(self, n_columns: int, applies: bool) -> Floats | None:
        if self.relevance is None:
            return None
        if not applies:
            raise ValueError("relevance applies only to similarity='learned'.")
        given = np.asarray(self.relevance)
        if (
            given.dtype.kind not in "iuf"
            or given.shape not in ((), (n_columns,))
            or not np.all((given >= 0) & (given < 1))
        ):
            raise ValueError(
                f"relevance must be one number in [0, 1), or one for each of the {n_columns} "
                f"columns; got {self.relevance!r}."
            )
        return np.broadcast_to(given, n_columns).astype(float)

    def _is_dp_mixture(self, kinds: list[Any]) -> bool:
        """Whether the partition is that of a Dirichlet process mixture model of x."""
        is_law = all(kind in ("learned", "auxiliary") for kind in kinds) and not self.coarsening
        return is_law and self.cohesion == "dp"

    def _concentration(self, kinds: list[Any]) -> tuple[float, tuple[float, float] | None]:
        """M, and its prior if it is learned."""
        given, prior = fixed_or_gamma(self, "concentration", (2, 1))
        if given is not None:
            return given, None
        if self._is_dp_mixture(kinds):
            return 5.0, prior
        if not is_auto(self.concentration_prior):
            raise ValueError(
                "concentration_prior needs cohesion='dp', and learned or auxiliary similarities "
                "without coarsening."
            )
        return 1.0, None

    def _mean_prior(self, data: Training) -> tuple[float, float, float | None]:
        """The mean and variance of μ0, and the bound on σ0."""
        auto = np.array([data.y.mean(), 4 * (data.y.var() or 1)])
        mean, variance = prior_vector(self, "mean_prior", auto, positive=False).tolist()
        if variance <= 0:
            raise ValueError(f"mean_prior needs a positive variance; got {self.mean_prior!r}.")
        return mean, variance, self.mean_sd_max

    def _run_lengths(self, data: Training) -> dict[str, int]:
        if self.relevance is not None or "learned" not in self._similarity_kinds(data):
            return {"n_chains": 4, "n_warmup": 300, "n_draws": 50, "thin": 4}
        # Chains learn different relevances, so many short ones predict better than few long.
        # With many rows they differ less, and fewer suffice.
        if len(data.y) > 30_000:
            return {"n_chains": 2, "n_warmup": 40, "n_draws": 10, "thin": 1}
        # A draw holds clusters × features numbers, so large, wide tables keep fewer sweeps.
        n_features = int(np.where(data.n_levels > 2, data.n_levels, 1).sum())
        skip = min(3, 1 + n_features // 18) if len(data.y) > 1000 else 1
        if len(data.y) > 2500:
            return {"n_chains": 4, "n_warmup": 55, "n_draws": -(-15 // skip), "thin": skip}
        return {"n_chains": 8, "n_warmup": 80, "n_draws": 20 // skip, "thin": 2 * skip}

    @classmethod
    def _sampler_builder(cls, design: Plain, data: Training) -> Callable[[int], Sampler]:
        views = []
        if "features" in design:
            views = [features(design["features"], data.X)]
            if design["relevance"] is None:
                views.append(normal_scores(design["features"], views[0]))
        fixed = [
            similarity_builder(name, rules, data.X)
            for name, rules in design["similarities"].items()
        ]
        makers = cls._expert_builder(design, data), partial(cls._jumps, design, len(data.y))
        return partial(_sampler, design, views, fixed, *makers, (data.y, data.lower, data.upper))

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        return PartitionMixture(design, draws)

    def _labelled_predictor(self, design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        return PartitionMixture(design, draws, negligible=0)

    def _chain_models(self, design: Plain, n_chains: int) -> Ints:
        """Each chain that adapts its relevances ends with a model of its own."""
        adapted = "features" in design and design["relevance"] is None
        return np.arange(n_chains) * adapted

    def _summarize(self, design: Plain, draws: Arrays) -> Plain:
        summary = {"feature_importances_": _importances(design, draws)}
        if "features" in design:
            relevances = np.full((design["probes"].shape[1], len(draws["normal_scores"])), np.nan)
            by_feature = expit(draws["relevance_logits"][:, -1]).T
            relevances[design["learned"]] = 0  # those screened out stay so
            np.fmax.at(relevances, design["features"]["source"], by_feature)
            summary["relevances_"] = relevances.T
        return summary


def _sampler(
    design: Plain,
    views: list[Floats],
    fixed: list[Callable[[], Similarity]],
    make_expert: ExpertBuilder,
    make_jumps: Callable[[list[Similarity]], list[Jump]],
    responses: tuple[Floats, Floats, Floats],
    chain: int,
) -> Sampler:
    similarities, view = [make() for make in fixed], 0
    if views:
        view, given, rules = chain % len(views), design["relevance"], design["features"]
        if given is None:
            rng = np.random.default_rng([design["seed"], chain])
            logits = starting_logits(rules, design["typical_logit"], rng)
        else:
            logits = logit(given[rules["source"]])
        similarities.insert(0, LearnedSimilarity(views[view], logits, adapts=given is None))
    concentration, prior = design["concentration"]
    sampler = UrnSampler(
        similarities,
        make_expert(similarities),
        *responses,
        concentration=concentration,
        concentration_prior=prior,
        uniform_cohesion=design["uniform_cohesion"],
        jumps=make_jumps(similarities),
    )
    sampler.variable("normal_scores", view, record=True, dtype=bool)
    return sampler


def _importances(design: Plain, draws: Arrays) -> Floats:
    """Each column's share of the change in predictions when it alone is hidden."""
    probes = design["probes"]
    stride = -(-draws["normal_scores"].shape[1] // N_PROBE_DRAWS)
    mixture = PartitionMixture(design, {name: v[:, ::-stride] for name, v in draws.items()})

    def moments(X: Floats) -> Floats:
        weights, means, sds = mixture(X)
        mean = np.sum(weights * means, axis=2).mean(axis=1)
        spread = sds**2 + (means - mean[:, None, None]) ** 2
        return np.stack([mean, np.sqrt(np.sum(weights * spread, axis=2).mean(axis=1))])

    whole, changes = moments(probes), np.zeros(probes.shape[1])
    used = [rules["columns"] for rules in design["similarities"].values()]
    used += [design[part][key] for part, key in COLUMN_LISTS if part in design]
    for j in np.unique(np.concatenate(used)):
        hidden = probes.copy()
        hidden[:, j] = np.nan
        changes[j] = np.sum((moments(hidden) - whole) ** 2)
    return changes / changes.sum() if changes.any() else np.full(len(changes), 1 / len(changes))

"""What the distributions of a function of one other variable share."""

from abc import abstractmethod
from dataclasses import dataclass, replace

from bnpreg._typing import Components, Floats, Ints
from bnpreg.distribution._base import Distribution
from bnpreg.distribution._law import Law


class Derived(Distribution):
    """The distribution of a function of a variable whose distribution is `base`."""

    def __init__(self, base: Distribution) -> None:
        self.base = base
        self.n_draws, self.n_jobs, self._row_floats = base.n_draws, base.n_jobs, base._row_floats

    def __len__(self) -> int:
        return len(self.base)

    def components(self) -> Components:
        """The components of `base`, on its scale."""
        return self.base.components()  # type: ignore[attr-defined]

    def _take(self, rows: Ints) -> Distribution:
        taken = object.__new__(type(self))
        vars(taken).update(vars(self), base=self.base._take(rows))
        return taken


@dataclass
class DerivedLaw(Law):
    base: Law

    @abstractmethod
    def push(self, latent: Floats) -> Floats:
        """The function, which is monotone."""

    def ppf(self, q: Floats) -> Floats:
        return self.push(self.base.ppf(q))

    def sample(self, draws: Floats, uniforms: Floats) -> Floats:
        return self.push(self.base.sample(draws, uniforms))

    def tabulated(self) -> Law:
        return replace(self, base=self.base.tabulated())

"""The format version that every estimator's pickle carries."""

from sklearn.base import BaseEstimator

from bnpreg._typing import Plain

FORMAT_VERSION = 1


class VersionedEstimator(BaseEstimator):
    """The root of every estimator: a pickle from a later format is refused, not misread."""

    def __getstate__(self) -> Plain:
        return vars(self) | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: Plain) -> None:
        self.__dict__.update(state)
        if (version := self.__dict__.pop("_format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, but this release of "
                f"bnpreg reads formats up to {FORMAT_VERSION}. Upgrade bnpreg."
            )

"""scikit-learn's measure of columns, for models that know how large each one's effect is."""

from typing import Any

from bnpreg._typing import Floats


class ImportancesFromRelevance:
    relevance_: Any

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the squared `relevance_`, as ``RFE`` and its kin ask."""
        squares = self.relevance_**2
        return squares / (squares.sum() or 1.0)

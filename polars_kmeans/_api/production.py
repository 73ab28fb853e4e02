"""The verbs that take clusters to other people and systems."""

from polars_kmeans._api.verbs import Verbs, verb
from polars_kmeans._data.attach import Frame
from polars_kmeans._evaluate.drift import Drift, find_drift
from polars_kmeans._evaluate.rules.find import find_rules
from polars_kmeans._evaluate.rules.result import Rules
from polars_kmeans._model.grouped import GroupedModel
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._prepare.select import IntoColumns


class ProductionVerbs(Verbs[Frame]):
    @verb
    def rules(
        self,
        *columns: IntoColumns,
        label: str = "cluster",
        model: KMeansModel | None = None,
        max_leaves: int | None = None,
        weights: str | None = None,
    ) -> Rules:
        """Short conditions, in the data's own units, that give most rows their cluster.

        The columns may be numbers, times, Booleans or categories, whether clustered on or not.

        Parameters
        ----------
        label
            The column of labels, from any source and of any type.
        model
            A model, which labels the rows unless `label` is given. By default the rules use the
            columns that it reads.
        max_leaves
            The most rules there may be, by default twice the clusters. Each cluster gets one.
        weights
            A column. A weight of 3 counts as three copies of the row.

        Examples
        --------
        >>> pl.DataFrame({"x": [0, 2, 9, 11], "cluster": [0, 0, 1, 1]}).cluster.rules()
        2 rules give 100% of the rows their label.
        0: x <= 5  (2 rows, 100% pure)
        1: x > 5  (2 rows, 100% pure)
        """
        return find_rules(self._frame.lazy(), columns, label, model, max_leaves, weights)

    @verb
    def drift(self, model: KMeansModel | GroupedModel) -> Drift:
        """Whether these rows are still like those that a model was fitted on.

        A lazy query is read once, in batches.

        Examples
        --------
        >>> model = penguins.cluster.fit("^bill.*$", k=3)
        >>> penguins.sample(100, seed=0).cluster.drift(model).ok
        True
        >>> penguins.filter(species="Gentoo").cluster.drift(model).ok
        False
        """
        return find_drift(self._frame, model)

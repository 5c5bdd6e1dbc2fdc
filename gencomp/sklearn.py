"""Estimators for scikit-learn's `Pipeline`, `cross_val_score` and `GridSearchCV`."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, DensityMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gencomp.api import fit, model_named
from gencomp.common.settings import InputError

_OWN = ("model", "budget", "recipe", "seed", "columns")


class _Estimator(BaseEstimator):
    """`model` is a family's name or your own class, and further keywords are its options.

    `columns` holds the keywords of `gencomp.fit` that describe columns. The fitted gencomp model
    is `model_`.
    """

    def __init__(
        self,
        model: Any,
        *,
        budget: int | None = None,
        recipe: str = "tuned",
        seed: int = 0,
        columns: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self.model, self.budget, self.recipe, self.seed = model, budget, recipe, seed
        self.columns, self._options = columns, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OWN} | self._options

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() & _OWN:
            setattr(self, name, params.pop(name))
        self._options = self._options | params
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.categorical = True
        return tags

    def _fit(self, x: Any, y: Any, weights: Any) -> None:
        model = model_named(self.model, **self._options)
        if model.uses_labels != (y is not None):
            raise InputError(f"{model.name} is not a model for a {type(self).__name__}.")
        keywords: Any = {"recipe": self.recipe, "seed": self.seed, "budget": self.budget}
        self.model_ = fit(
            model, x, y, quiet=True, weights=weights, **keywords | (self.columns or {})
        )
        self.n_features_in_ = len(model.schema.columns)
        if model.schema.named:
            self.feature_names_in_ = np.array(model.schema.columns, object)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-probability, in nats."""
        check_is_fitted(self)
        return self.model_.log_prob(X).numpy()


class Density(DensityMixin, _Estimator):
    """Any generative model. Its score is the mean log-likelihood.

    GridSearchCV(Density("mixture"), {"n_components": [2, 3, 4]}).fit(x).best_params_
    """

    def __init__(self, model: Any = "mixture", **keywords: Any) -> None:
        super().__init__(model, **keywords)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._fit(X, None, sample_weight)
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """NaN for a model that does not sum to one, so that a search never selects it."""
        check_is_fitted(self)
        likelihood = self.model_.likelihood(X, sample_weight)
        if not likelihood.trusted:
            warnings.warn(f"This score is {likelihood.standing}", stacklevel=2)
        return np.nan if likelihood.standing.failure else likelihood.mean

    def sample(self, n_samples: int = 1, random_state: int = 0) -> Any:
        """As a DataFrame if it was fitted to a table, and else as an array."""
        check_is_fitted(self)
        drawn = self.model_.sample(n_samples, random_state)
        return drawn.numpy() if self.model_.schema.is_plain else self.model_.coding.decode(drawn)


class Classifier(ClassifierMixin, _Estimator):
    """A circuit that predicts classes, and takes gaps in its input.

    cross_val_score(Classifier(recipe="quick"), x, y)
    """

    def __init__(self, model: Any = "rat_classifier", **keywords: Any) -> None:
        super().__init__(model, **keywords)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_classification_targets(y)
        self.classes_, places = np.unique(column_or_1d(y), return_inverse=True)
        self._fit(X, places, sample_weight)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict_proba(X).double().numpy()

    def predict(self, X: Any) -> np.ndarray:
        places = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[places])

"""What scikit-learn asks of an estimator. Its own base class is not used, since importing it takes a second."""

import sys
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any, Self

from ..errors import InputError, suggestion


@dataclass(eq=False)
class Estimator:
    """A subclass's dataclass fields are its parameters, and `state_` holds all that `fit` finds."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """The values are checked by `fit`, so that one bad combination does not end a grid search."""
        known = self.get_params()
        unknown = [name for name in params if name not in known]
        if unknown:
            raise InputError(f"{type(self).__name__} has no parameter {unknown[0]!r}{suggestion(unknown[0], known)}")
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return bool(getattr(self, "state_", None))

    def __sklearn_tags__(self) -> Any:
        # Imported by name, which keeps scikit-learn's version out of the cache's keys.
        utils = import_module("sklearn.utils")
        return utils.Tags(estimator_type="density_estimator", target_tags=utils.TargetTags(required=False))

    def _check_is_fitted(self) -> None:
        if self.__sklearn_is_fitted__():
            return
        # Whoever can catch scikit-learn's error, which is an AttributeError too, has imported it.
        error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", AttributeError)
        raise error(f"this {type(self).__name__} is not fitted yet: call fit first")

"""Wraps a user's object with `predict_proba` and `classes_`, such as a scikit-learn pipeline."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cpfe_ray.errors import InputError, RowError, counted, quoted
from cpfe_ray.model.protocol import Head, Inputs, Model, Text, head_classes
from cpfe_ray.stats.scores import as_array, check_scores
from cpfe_ray.user_code import USERS_ERRORS, cause_of, import_object

_TEXTS_PER_CALL = 256  # each call that returns shows that a slow model is alive
OTHER_FORMATS = (
    "For a model in another format, such as ONNX, have a function load() in mine.py return an "
    "object with predict_proba and classes_, and set model=mine:load; see docs/inputs.md."
)


def as_a_function(loading: str) -> str:
    """Return advice to wrap the expression `loading` in a function and set that as the model."""
    return (
        f"Put `def load():` and `return {loading}` in a module such as mine.py, with its import, "
        "and set model=package.module:name, here model=mine:load."
    )


class Predictor(Model):
    """A Model that gets its scores from the `predict_proba` of a user's object."""

    score_kind = "probs"

    def __init__(self, source: Any, head: Head | None = None) -> None:
        """Load and check `source`: the object, a function that returns it, or an import path."""
        self._path = source if isinstance(source, str) else None
        self._object = _instantiated(import_object(source) if self._path else source)
        self.name = self._path or type(self._object).__name__
        self.revision = getattr(self._object, "revision", None)
        if not isinstance(self.revision, str | None):
            raise InputError(f"its revision is {quoted(self.revision)}. Make it a string.")
        self._outputs = _classes_of(self._object)
        if _is_multi_output(self._object) and not head:
            raise InputError(
                f"it has {len(self._outputs)} outputs, and the audit takes one at a time. Choose "
                "it by number, as in head=0, or name them all in order with classes and give head "
                "one of those names."
            )
        self.decides = callable(getattr(self._object, "predict", None))
        self._output = head.index_in(self._outputs) if head else None
        self.classes = head_classes(head.name) if head else self._outputs
        # Two scikit-learn pipelines may share a name and a revision, so the cache needs the steps.
        steps = repr(self._object) if hasattr(self._object, "get_params") else ""
        kind = self.name + re.sub(r" at 0x\w+", "", steps)
        self.options = {"object": kind, "outputs": self._outputs, "output": self._output}

    def decisions(self, texts: Sequence[Text]) -> list[int]:
        indices: list[int] = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            part = list(texts[start : start + _TEXTS_PER_CALL])
            try:
                predicted = as_array(self._object.predict(part))
                predicted = predicted if self._output is None else predicted[:, self._output]
                indices += map(self._class_index, predicted.reshape(len(part)).tolist())
            except USERS_ERRORS:  # a working predict is optional
                indices += [-1] * len(part)
        return indices

    def _class_index(self, prediction: object) -> int:
        """Return the index of the class that a value from `predict` stands for, or -1 for none."""
        if self._output is None and str(prediction) in self.classes:
            return self.classes.index(str(prediction))
        if isinstance(prediction, int | float) and prediction in range(len(self.classes)):
            return int(prediction)
        return -1

    def __getstate__(self) -> dict[str, Any]:
        """Leave the object out of the pickle if workers can import it for themselves."""
        return vars(self) | ({"_object": None} if self._path else {})

    def start(self, gpus: float | None) -> str:
        if self._object is None:
            self._object = self._load_on_worker()
        return "the object's own device"

    def score(self, inputs: Inputs) -> np.ndarray:
        texts = [text if isinstance(text, str) else tuple(text) for text in inputs["text"]]
        parts = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            try:
                parts.append(self._scores(texts[start : start + _TEXTS_PER_CALL]))
            except RowError as error:
                raise RowError(error.problem, start + error.row) from error.__cause__
            self.pulse()
        return np.concatenate(parts)

    def _scores(self, texts: list[Text]) -> np.ndarray:
        """Call `predict_proba` once, and return checked probabilities for the audit's classes."""
        passed = list(texts)  # a copy, to see whether the object reorders it
        try:
            returned = self._object.predict_proba(passed)
        except USERS_ERRORS as error:
            raise self._locate_error(texts, error) from error
        if passed != texts and sorted(map(id, passed)) == sorted(map(id, texts)):
            raise self._row_error(
                "reordered its list of texts. Return the rows in the given order", 0
            )
        scores = self._as_array(returned, len(texts))
        if self._output is not None:
            scores = scores[:, [self._output]]
        try:
            check_scores(scores, "probs")
        except RowError as error:
            values = np.array2string(scores[error.row], precision=3, threshold=8)
            raise self._row_error(
                f"gave {values}. Return probabilities that sum to 1; for a multi-label model, "
                "set head",
                error.row,
            ) from None
        return scores if self._output is None else np.hstack([1 - scores, scores])

    def _load_on_worker(self) -> Any:
        """Import the object on a worker, and check that it matches the driver's."""
        try:
            again = _instantiated(import_object(str(self._path)))
            if (getattr(again, "revision", None), _classes_of(again)) != (
                self.revision,
                self._outputs,
            ):
                raise InputError("its revision or classes_ differ from the driver's.")
        except InputError as error:
            raise InputError(f"model {quoted(self.name, 200)}, on a worker: {error}") from None
        return again

    def _as_array(self, returned: Any, rows: int) -> np.ndarray:
        """Return what `predict_proba` gave as an array, with columns in the order of `classes_`."""
        try:
            scores = as_array(returned, np.float64)
            if _is_multi_output(self._object) and scores.ndim == 3:  # by output, text and class
                scores = scores[:, :, 1].T
            description = f"scores of shape {scores.shape}"
        except (TypeError, ValueError):
            scores = np.empty(0)
            description = f"a {type(returned).__name__} that is no table of numbers"
        if scores.shape != (rows, len(self._outputs)):
            raise self._row_error(
                f"gave {description} for the {counted(rows, 'text')} from this row on. Return a "
                f"row for each text and a column for each of the {len(self._outputs)} classes_",
                0,
            )
        names = [n.casefold() for n in getattr(returned, "columns", ()) if isinstance(n, str)]
        wanted = [name.casefold() for name in self._outputs]
        if sorted(names) == sorted(wanted):  # a data frame's columns may be in another order
            return scores[:, [names.index(name) for name in wanted]]
        return scores

    def _locate_error(self, texts: Sequence[Text], error: BaseException) -> RowError:
        """Return an error that names the text on which `predict_proba` raises.

        The text is found by bisection, which scores at most as many texts again.
        """

        def error_on(start: int, end: int) -> BaseException | None:
            try:
                self._object.predict_proba(texts[start:end])
            except USERS_ERRORS as raised:
                return raised
            return None

        start, end = 0, len(texts)
        while (middle := (start + end) // 2) > start:
            start, end = (start, middle) if error_on(start, middle) else (middle, end)
        if alone := error_on(start, end):
            advice = "" if start else ". If it fails on any, check that it takes a list of strings"
            return self._row_error(f"raised {cause_of(alone)} on this row's text{advice}", start)
        return self._row_error(
            f"raised {cause_of(error)} on the {counted(len(texts), 'text')} from this row on, but "
            "not on fewer. Have it work in batches, and try again after a passing fault",
            0,
        )

    def _row_error(self, problem: str, row: int) -> RowError:
        return RowError(f"predict_proba of model {quoted(self.name, 200)} {problem}", row)


def _instantiated(source: Any) -> Any:
    """Return the object with `predict_proba`, calling `source` if it is a function or class."""
    is_model = hasattr(source, "predict_proba") or hasattr(source, "save_pretrained")
    if isinstance(source, type) or (callable(source) and not is_model):
        try:
            source = source()
        except USERS_ERRORS as error:
            raise InputError(f"calling it, with no arguments, raised {cause_of(error)}.") from error
    if hasattr(source, "save_pretrained") and not hasattr(source, "predict_proba"):
        raise InputError(
            "a transformers model is loaded from its files. Save it and its tokenizer with "
            "save_pretrained(folder), and give that folder."
        )
    if not hasattr(source, "predict_proba"):
        raise InputError(
            f"its {type(source).__name__} has no predict_proba. Wrap it in an object with "
            "predict_proba(texts) and classes_; see docs/inputs.md."
        )
    return source


def _is_multi_output(estimator: Any) -> bool:
    """Return whether `classes_` has a list for each output, as a MultiOutputClassifier's does."""
    classes = getattr(estimator, "classes_", None)
    return isinstance(classes, list) and bool(classes) and all(np.ndim(each) for each in classes)


def _classes_of(estimator: Any) -> list[str]:
    """Return an object's class names, or its outputs' numbers if it has several outputs."""
    if _is_multi_output(estimator):
        if any(list(each) != [0, 1] for each in estimator.classes_):
            raise InputError(
                "it has several outputs, and not all are 0 or 1. Wrap one of them in an object "
                "with predict_proba(texts) and classes_; see docs/inputs.md."
            )
        return [str(index) for index in range(len(estimator.classes_))]
    classes = np.asarray(getattr(estimator, "classes_", None), object)
    if classes.ndim != 1:
        raise InputError(
            "its classes_ is missing, or is no list of names. Fit it, or set classes_ to the "
            "classes in the order of predict_proba's columns."
        )
    return [str(name) for name in classes]

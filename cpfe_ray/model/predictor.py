"""A user's object with `predict_proba` and `classes_`, as a Model."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cpfe_ray.errors import InputError, RowError, counted, quoted
from cpfe_ray.model.protocol import Head, Inputs, Model, Text, head_classes
from cpfe_ray.stats.scores import as_array, check_scores
from cpfe_ray.user_code import USERS_ERRORS, cause_of, imported

_TEXTS_A_CALL = 256  # each call that returns shows that a slow model is alive


def as_a_function(loading: str) -> str:
    """Advice for a model that only the user's own code may load."""
    return (
        f"Put `def load():` and `return {loading}` in a module such as mine.py, with its import, "
        "and set model=package.module:name, here model=mine:load."
    )


class Predictor(Model):
    score_kind = "probs"

    def __init__(self, given: Any, head: Head | None = None) -> None:
        """`given` is the object, a function that returns it, or the import path of either."""
        self._path = given if isinstance(given, str) else None
        self._object = _made(imported(given) if self._path else given)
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
        # All scikit-learn pipelines have one name, and two may well be at revision "1".
        steps = repr(self._object) if hasattr(self._object, "get_params") else ""
        kind = self.name + re.sub(r" at 0x\w+", "", steps)
        self.options = {"object": kind, "outputs": self._outputs, "output": self._output}

    def decisions(self, texts: Sequence[Text]) -> list[int]:
        found: list[int] = []
        for start in range(0, len(texts), _TEXTS_A_CALL):
            part = list(texts[start : start + _TEXTS_A_CALL])
            try:
                given = as_array(self._object.predict(part))
                given = given if self._output is None else given[:, self._output]
                found += map(self._class_named, given.reshape(len(part)).tolist())
            except USERS_ERRORS:  # the docs ask only for predict_proba
                found += [-1] * len(part)
        return found

    def _class_named(self, given: object) -> int:
        if self._output is None and str(given) in self.classes:
            return self.classes.index(str(given))
        return (
            int(given)
            if isinstance(given, int | float) and given in range(len(self.classes))
            else -1
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_object": None} if self._path else {})

    def start(self, gpus: float | None) -> str:
        if self._object is None:
            self._object = self._loaded_again()
        return "the object's own device"

    def score(self, inputs: Inputs) -> np.ndarray:
        texts = [text if isinstance(text, str) else tuple(text) for text in inputs["text"]]
        parts = []
        for start in range(0, len(texts), _TEXTS_A_CALL):
            try:
                parts.append(self._scores(texts[start : start + _TEXTS_A_CALL]))
            except RowError as error:
                raise RowError(error.problem, start + error.row) from error.__cause__
            self.pulse()
        return np.concatenate(parts)

    def _scores(self, texts: list[Text]) -> np.ndarray:
        try:
            given = self._object.predict_proba(lent := list(texts))
        except USERS_ERRORS as error:
            raise self._located(texts, error) from error
        if lent != texts and sorted(map(id, lent)) == sorted(map(id, texts)):
            raise self._fault("reordered its list of texts. Return the rows in the given order", 0)
        scores = self._table(given, len(texts))
        if self._output is not None:
            scores = scores[:, [self._output]]
        try:
            check_scores(scores, "probs")
        except RowError as error:
            values = np.array2string(scores[error.row], precision=3, threshold=8)
            raise self._fault(
                f"gave {values}. Return probabilities that sum to 1; for a multi-label model, "
                "set head",
                error.row,
            ) from None
        return scores if self._output is None else np.hstack([1 - scores, scores])

    def _loaded_again(self) -> Any:
        try:
            again = _made(imported(str(self._path)))
            if (getattr(again, "revision", None), _classes_of(again)) != (
                self.revision,
                self._outputs,
            ):
                raise InputError("its revision or classes_ differ from the driver's.")
        except InputError as error:
            raise InputError(f"model {quoted(self.name, 200)}, on a worker: {error}") from None
        return again

    def _table(self, given: Any, rows: int) -> np.ndarray:
        try:
            scores = as_array(given, np.float64)
            if _is_multi_output(self._object) and scores.ndim == 3:  # by output, text and class
                scores = scores[:, :, 1].T
            found = f"scores of shape {scores.shape}"
        except (TypeError, ValueError):
            scores, found = np.empty(0), f"a {type(given).__name__} that is no table of numbers"
        if scores.shape != (rows, len(self._outputs)):
            raise self._fault(
                f"gave {found} for the {counted(rows, 'text')} from this row on. Return a row for "
                f"each text and a column for each of the {len(self._outputs)} classes_",
                0,
            )
        names = [n.casefold() for n in getattr(given, "columns", ()) if isinstance(n, str)]
        wanted = [name.casefold() for name in self._outputs]
        return (
            scores[:, list(map(names.index, wanted))] if sorted(names) == sorted(wanted) else scores
        )

    def _located(self, texts: Sequence[Text], error: BaseException) -> RowError:
        """Halves the texts until one is left, which costs at most as many texts again."""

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
            hint = "" if start else ". If it fails on any, check that it takes a list of strings"
            return self._fault(f"raised {cause_of(alone)} on this row's text{hint}", start)
        return self._fault(
            f"raised {cause_of(error)} on the {counted(len(texts), 'text')} from this row on, but "
            "not on fewer. Have it work in batches, and try again after a passing fault",
            0,
        )

    def _fault(self, problem: str, row: int) -> RowError:
        return RowError(f"predict_proba of model {quoted(self.name, 200)} {problem}", row)


def _made(given: Any) -> Any:
    is_model = hasattr(given, "predict_proba") or hasattr(given, "save_pretrained")
    if isinstance(given, type) or (callable(given) and not is_model):
        try:
            given = given()
        except USERS_ERRORS as error:
            raise InputError(f"calling it, with no arguments, raised {cause_of(error)}.") from error
    if hasattr(given, "save_pretrained") and not hasattr(given, "predict_proba"):
        raise InputError(
            "a transformers model is loaded from its files. Save it and its tokenizer with "
            "save_pretrained(folder), and give that folder."
        )
    if not hasattr(given, "predict_proba"):
        raise InputError(
            f"its {type(given).__name__} has no predict_proba. Wrap it in an object with "
            "predict_proba(texts) and classes_; see docs/inputs.md."
        )
    return given


def _is_multi_output(given: Any) -> bool:
    """Return whether `classes_` has a list for each output, as a MultiOutputClassifier's does."""
    classes = getattr(given, "classes_", None)
    return isinstance(classes, list) and bool(classes) and all(np.ndim(each) for each in classes)


def _classes_of(given: Any) -> list[str]:
    if _is_multi_output(given):
        if any(list(each) != [0, 1] for each in given.classes_):
            raise InputError(
                "it has several outputs, and not all are 0 or 1. Wrap one of them in an object "
                "with predict_proba(texts) and classes_; see docs/inputs.md."
            )
        return [str(index) for index in range(len(given.classes_))]
    classes = np.asarray(getattr(given, "classes_", None), object)
    if classes.ndim != 1:
        raise InputError(
            "its classes_ is missing, or is no list of names. Fit it, or set classes_ to the "
            "classes in the order of predict_proba's columns."
        )
    return [str(name) for name in classes]

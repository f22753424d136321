"""Wraps a user's object with `classes_` and `predict_proba` or `predict`, such as a pipeline."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from cpfe_ray.errors import InputError, RowError, counted, faults_in, quoted
from cpfe_ray.model.protocol import Inputs, Model, Text
from cpfe_ray.stats.scores import are_of_one_choice, as_answers, as_array, check_scores
from cpfe_ray.user_code import USERS_ERRORS, cause_of, import_object

_TEXTS_PER_CALL = 256  # each call that returns shows that a slow model is alive
OTHER_FORMATS = (
    "For a model in another format, such as ONNX, have a function load() in mine.py return an "
    "object with predict_proba and classes_, and set model=mine:load; see docs/reference/inputs.md."
)
ONE_CHOICE = (
    "its scores are those of one choice among the classes, so head would audit another decision "
    "than the model makes. Leave head out: the report has every class's recall. To go on all the "
    "same, set 'as_given=[single_label_head]'."
)


def as_a_function(loading: str) -> str:
    """Return advice to wrap the expression `loading` in a function and set that as the model."""
    return (
        f"Put `def load():` and `return {loading}` in a module such as mine.py, with its import, "
        "and set model=package.module:name, here model=mine:load."
    )


class AnswerReader(Protocol):
    """What turns the answers of a model without scores into classes."""

    def match_answer(self, answer: object) -> int:
        """Return the index of the class that an answer names, or else a negative number."""

    def unusable(self, answer: object) -> str:
        """Return the error message for an answer that names no class."""


class Predictor(Model):
    """A Model that gets its scores from an object's `predict_proba`, or else has only answers."""

    def __init__(
        self, source: Any, has_heads: bool = False, may_be_one_choice: bool = False
    ) -> None:
        """Load and check `source`: the object, a function that returns it, or an import path.

        With `has_heads`, scores that add up to 1 are refused, unless `may_be_one_choice`.
        """
        self._path = source if isinstance(source, str) else None
        self._object = _instantiated(import_object(source) if self._path else source)
        self.name = self._path or type(self._object).__name__
        self.revision = getattr(self._object, "revision", None)
        if not isinstance(self.revision, str | None):
            raise InputError(f"its revision is {quoted(self.revision)}. Make it a string.")
        self.classes = self._outputs = _classes_of(self._object)
        self.has_heads, self._may_be_one_choice = has_heads, may_be_one_choice
        has_scores = hasattr(self._object, "predict_proba")
        if has_heads and not has_scores:
            raise InputError("head needs its predict_proba. Or give its answers in a table.")
        if _is_multi_output(self._object) and not has_heads:
            raise InputError(
                f"it has {len(self._outputs)} outputs. Audit them all with 'head=*', or one by "
                "number, as in head=0. To name them, list them in order with classes."
            )
        self.score_kind = "probs" if has_scores else "answers"
        self._method = "predict_proba" if has_scores else "predict"
        self.decides = has_scores and callable(getattr(self._object, "predict", None))
        self._predicted: dict[tuple[Text, ...], np.ndarray] = {}  # for the next head
        # Two scikit-learn pipelines may share a name and a revision, so the cache needs the steps.
        steps = repr(self._object) if hasattr(self._object, "get_params") else ""
        kind = self.name + re.sub(r" at 0x\w+", "", steps)
        heads = ("any heads" if may_be_one_choice else "heads") if has_heads else None
        self.options = {"object": kind, "outputs": self._outputs, "output": heads}

    def read_answers(
        self, reader: AnswerReader, classes: list[str], label_map: Any, may_be_unusable: bool
    ) -> None:
        """Have `reader`, which applies `label_map`, turn this model's answers into `classes`."""
        self._reader, self.classes, self._may_be_unusable = reader, classes, may_be_unusable
        self.options = {**self.options, "answers": [classes, label_map, may_be_unusable]}

    def decisions(self, texts: Sequence[Text], head: int | None) -> list[int]:
        """Return the index of the class that `predict` gives each text, or -1 for none."""
        indices: list[int] = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            part = tuple(texts[start : start + _TEXTS_PER_CALL])
            try:
                if part not in self._predicted:
                    self._predicted[part] = as_array(self._object.predict(list(part)))
                predicted = (
                    self._predicted[part] if head is None else self._predicted[part][:, head]
                )
                indices += map(self._class_index, predicted.reshape(len(part)).tolist())
            except USERS_ERRORS:  # a working predict is optional
                indices += [-1] * len(part)
        return indices

    def _class_index(self, prediction: object) -> int:
        """Return the index of the class that a value from `predict` stands for, or -1 for none."""
        if not self.has_heads and str(prediction) in self.classes:
            return self.classes.index(str(prediction))
        indices = range(2 if self.has_heads else len(self.classes))
        return (
            int(prediction) if isinstance(prediction, int | float) and prediction in indices else -1
        )

    def __getstate__(self) -> dict[str, Any]:
        """Leave the object out of the pickle if workers can import it for themselves."""
        return vars(self) | {"_predicted": {}} | ({"_object": None} if self._path else {})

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
        """Call the object once, and return its checked probabilities or answers."""
        passed = list(texts)  # a copy, to see whether the object reorders it
        try:
            returned = getattr(self._object, self._method)(passed)
        except USERS_ERRORS as error:
            raise self._locate_error(texts, error) from error
        if passed != texts and sorted(map(id, passed)) == sorted(map(id, texts)):
            problem = "reordered its list of texts. Return the rows in the given order"
            raise self._row_error(problem, 0)
        if self.score_kind == "answers":
            return self._answers(returned, len(texts))
        scores = self._as_array(returned, len(texts))
        if self.has_heads and not self._may_be_one_choice and are_of_one_choice(scores, "probs"):
            raise InputError(f"model {quoted(self.name, 200)}: {ONE_CHOICE}")
        try:
            check_scores(scores, "probs", self.has_heads)
        except RowError as error:
            values = np.array2string(scores[error.row], precision=3, threshold=8)
            raise self._row_error(
                f"gave {values}. Return probabilities that sum to 1; for a multi-label model, "
                "set head",
                error.row,
            ) from None
        return scores

    def _answers(self, returned: Any, rows: int) -> np.ndarray:
        """Return what `predict` gave as a table of answers."""
        answers = np.array(returned.tolist() if hasattr(returned, "tolist") else returned, object)
        if answers.shape not in ((rows,), (rows, 1)):
            problem = f"gave no list of one answer for each of the {counted(rows, 'text')}"
            raise self._row_error(f"{problem} from this row on", 0)
        classes = np.array([self._reader.match_answer(each) for each in answers.flat])
        if not self._may_be_unusable and (classes < 0).any():
            row = int((classes < 0).argmax())
            raise RowError(self._reader.unusable(answers.flat[row]), row)
        return as_answers(classes, len(self.classes))

    def _load_on_worker(self) -> Any:
        with faults_in(f"model {quoted(self.name, 200)}, on a worker"):
            again = _instantiated(import_object(str(self._path)))
            revision = getattr(again, "revision", None)
            if revision != self.revision or _classes_of(again) != self._outputs:
                raise InputError("its revision or classes_ differ from the driver's.")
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
        """Return an error that names the text on which the object raises, found by bisection."""

        def error_on(start: int, end: int) -> BaseException | None:
            try:
                getattr(self._object, self._method)(texts[start:end])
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
        return RowError(f"{self._method} of model {quoted(self.name, 200)} {problem}", row)


def _instantiated(source: Any) -> Any:
    """Return the object that predicts, calling `source` if it is a function or class."""
    methods = "predict_proba", "predict", "save_pretrained"
    is_model = any(hasattr(source, name) for name in methods)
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
    if not (hasattr(source, "predict_proba") or hasattr(source, "predict")):
        raise InputError(
            f"its {type(source).__name__} has no predict_proba or predict. Wrap it in an object "
            "with classes_ and one of those; see docs/reference/inputs.md."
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
                "with predict_proba(texts) and classes_; see docs/reference/inputs.md."
            )
        return [str(index) for index in range(len(estimator.classes_))]
    classes = np.asarray(getattr(estimator, "classes_", None), object)
    if classes.ndim != 1:
        raise InputError(
            "its classes_ is missing, or is no list of names. Fit it, or set classes_ to the "
            "classes in the order of predict_proba's columns."
        )
    return [str(name) for name in classes]

"""One platform's labels and scores as arrays, and an order of them that depends only on content."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from cpfe_ray.limits import FEW_CLASSES
from cpfe_ray.stats.fingerprint import fingerprint, row_hashes
from cpfe_ray.stats.scores import ROWS_TO_SUSPECT, ScoreKind, as_decimals, sum_error

Lookalike = Literal["probabilities", "log_probabilities", "confidences", "decisions"]

EMPTY, DROPPED = -1, -2  # in place of the class, on a row that is not evaluated

_FINE_ROUNDING = 5.01e-5  # of a probability given to four decimals
_IMPOSSIBLE = 1e4  # a logit this far below the highest is a probability of 0
BLOCK_CELLS = 1 << 18  # temporaries stay in cache and do not grow with the platform


class DecisionRule(NamedTuple):
    """How scores become a predicted class. Without a threshold, the likeliest is predicted."""

    positive: int = 1  # of two classes, the one that a threshold or a single score is for
    threshold: float | None = None
    # The class of an unusable answer and, with three or more, of a row below the threshold.
    fallback: int | None = None
    adds_class: bool = False  # the fallback is a last class, which the model does not have


LIKELIEST = DecisionRule()


@dataclass(frozen=True)
class Outcomes:
    """Each row's label, predicted class and confidence, which is all that rates and ECE need."""

    n_classes: int
    labels: np.ndarray
    predicted: np.ndarray
    likeliest: np.ndarray  # which differs from `predicted` only under a threshold
    confidence: np.ndarray  # the likeliest class's probability
    weights: np.ndarray | None
    groups: np.ndarray | None
    has_many_classes: bool

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def confusion(self) -> np.ndarray:
        return _confusion(self)


@dataclass(frozen=True)
class Predictions:
    """Some rows' true classes and scores, with the rule that turns scores into a prediction."""

    labels: np.ndarray
    scores: np.ndarray
    kind: Literal["probs", "logits"]
    from_one_column: bool
    input_rows: np.ndarray  # each row's position in the input
    rule: DecisionRule = LIKELIEST
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None  # the hash of each row's group
    decisions: np.ndarray | None = None  # the predicted classes, where a run has stored them
    has_scores: bool = True  # if not, `scores` holds answers as probabilities of 0 and 1

    @classmethod
    def from_scores(
        cls,
        labels: np.ndarray,
        scores: np.ndarray,
        kind: ScoreKind,
        rule: DecisionRule = LIKELIEST,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> "Predictions":
        """Return rows in the order given. A single column of scores is the positive class's."""
        from_one_column = scores.shape[1] == 1
        if from_one_column:
            rest = 1 - scores if kind == "probs" else np.zeros_like(scores)
            scores = np.hstack([rest, scores] if rule.positive else [scores, rest])
        if rule.fallback == scores.shape[1]:
            never = scores.max(axis=1) - _IMPOSSIBLE if kind == "logits" else np.zeros(len(scores))
            scores = np.column_stack([scores, never])
        return cls(
            labels.astype(np.int16, copy=False),
            scores,
            "logits" if kind == "logits" else "probs",
            from_one_column,
            np.arange(len(labels)),
            rule,
            weights,
            groups,
            has_scores=kind != "answers",
        )

    def in_content_order(self) -> "Predictions":
        return self.take(self.content_order())

    def in_input_order(self) -> "Predictions":
        is_in_order = (np.diff(self.input_rows) > 0).all()
        return self if is_in_order else self.take(np.argsort(self.input_rows))

    def content_order(self, *last_keys: np.ndarray) -> np.ndarray:
        """Return the order of the rows by class, score and `last_keys`, whatever the input's."""
        further = [each for each in (self.weights, self.groups) if each is not None]
        return _content_order(self.labels, self.scores, [*last_keys, *further])

    def take(self, rows: np.ndarray) -> "Predictions":
        """Return the rows at these positions. The bootstrap needs those to be ascending."""
        return replace(
            self,
            labels=self.labels[rows],
            scores=self.scores.take(rows, axis=0),
            input_rows=self.input_rows[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            decisions=None if self.decisions is None else self.decisions[rows],
        )

    def same_within_groups(self, draws: np.ndarray) -> np.ndarray:
        """Give every row of a group its first row's random draw, so that groups stay whole."""
        if self.groups is None:
            return draws
        _, first, codes = np.unique(self.groups, return_index=True, return_inverse=True)
        return draws[first][codes]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_classes(self) -> int:
        return self.scores.shape[1]

    @cached_property
    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=self.n_classes)

    @cached_property
    def likeliest(self) -> np.ndarray:
        return self.scores.argmax(axis=1).astype(np.int16)

    @cached_property
    def predicted(self) -> np.ndarray:
        if self.decisions is not None:
            return self.decisions
        positive, threshold, fallback, _ = self.rule
        if fallback is not None:
            return np.where(self.falls_back, fallback, self.likeliest).astype("i2")
        if threshold is None:
            return self.likeliest
        is_flagged = self.positive_probs >= as_decimals(threshold)
        return np.where(is_flagged, positive, 1 - positive).astype("i2")

    @property
    def falls_back(self) -> np.ndarray:
        """Return a mask of the rows whose answer is unusable, or is less sure than a threshold."""
        confidence = as_decimals(self.confidence)
        return (confidence == 0) | (confidence < as_decimals(self.rule.threshold or 0))

    @property
    def confusion(self) -> np.ndarray:
        return _confusion(self)

    @property
    def outcomes(self) -> Outcomes:
        decided = self.predicted, self.likeliest, self.confidence
        is_many = self.n_classes - self.rule.adds_class > FEW_CLASSES
        return Outcomes(self.n_classes, self.labels, *decided, self.weights, self.groups, is_many)

    @property
    def confidence(self) -> np.ndarray:
        """Return each row's highest probability."""
        scores = self.scores if self.kind == "probs" else self._log_odds
        top = scores[np.arange(len(self)), self.likeliest]
        return np.minimum(top, 1.0) if self.kind == "probs" else 1 / (1 + np.exp(-top))

    @property
    def predicted_probability(self) -> np.ndarray:
        """Return the probability of each row's predicted class, which need not be the highest."""
        return self.probs[np.arange(len(self)), self.predicted]

    @property
    def probs(self) -> np.ndarray:
        return self.scores if self.kind == "probs" else softmax(self.scores, axis=1)

    @property
    def positive_probs(self) -> np.ndarray:
        """Return the positive class's probabilities, which a threshold is compared with."""
        return as_decimals(self.probs[:, self.rule.positive])

    @property
    def logits(self) -> np.ndarray:
        return self.scores if self.kind == "logits" else np.log(np.maximum(self.scores, 1e-12))

    @property
    def fingerprint(self) -> str:
        return fingerprint(len(self), int(self.hashes.sum()))

    @property
    def hashes(self) -> np.ndarray:
        return row_hashes(self.labels, self._given_scores)

    @property
    def _given_scores(self) -> np.ndarray:
        if self.from_one_column:
            return self.scores[:, [self.rule.positive]]
        return self.scores[:, :-1] if self.rule.adds_class else self.scores

    @property
    def rounded_rows(self) -> int:
        """Return how many rows have probabilities that sum to 1 only roughly."""
        if self.kind == "logits" or not self.has_scores:
            return 0
        return int((sum_error(self.scores) > _FINE_ROUNDING * self.n_classes).sum())

    @property
    def lookalike(self) -> Lookalike | None:
        """Return what misnamed scores seem to be, such as "probabilities" for logits, or None."""
        given = self._given_scores
        if self.kind == "probs" and all(np.isin(column, (0, 1)).all() for column in given.T):
            return "decisions"
        if len(self) < ROWS_TO_SUSPECT:
            return None
        if self.kind == "logits":
            if self.from_one_column and given.max() <= 0 and (given > -0.1).mean() >= 0.1:
                return "log_probabilities"
            in_range = given.min() >= 0 and given.max() <= 1
            return "probabilities" if in_range and sum_error(given).max() < 0.05 else None
        has_both = self.from_one_column and self.class_sizes.all()
        return "confidences" if has_both and 0.5 <= given.min() < given.max() else None

    def ranking_scores(self, class_index: int) -> np.ndarray:
        """Return scores that order the rows by a class's probability, without false ties."""
        if self.rule.adds_class and class_index == self.rule.fallback:
            return -self.confidence
        if self.kind == "logits":
            return self._log_odds[:, class_index]
        if self.from_one_column and class_index != self.rule.positive:
            # 1 - p would round small probabilities into ties.
            return -self.scores[:, self.rule.positive]
        return self.scores[:, class_index]

    @cached_property
    def _log_odds(self) -> np.ndarray:
        result = np.empty_like(self.scores)
        step = max(1, BLOCK_CELLS // self.n_classes)
        for start in range(0, len(self), step):
            result[start : start + step] = _log_odds(self.scores[start : start + step])
        return result


def _confusion(rows: Outcomes | Predictions) -> np.ndarray:
    """Return the rows' count, or weight, by true class (rows) and predicted class (columns)."""
    k = rows.n_classes
    cells = rows.labels.astype(np.int32) * k + rows.predicted
    return np.bincount(cells, rows.weights, k * k).reshape(k, k)


def _log_odds(logits: np.ndarray) -> np.ndarray:
    """Return each class's log-odds against the others, which unlike a softmax never saturate."""
    if logits.shape[1] == 2:
        return logits - logits[:, ::-1]
    # Summing in sorted order makes rows with the same rival logits tie exactly.
    ascending = np.sort(logits, axis=1)
    top, second = ascending[:, -1:], ascending[:, -2:-1]
    below_top = np.exp(ascending[:, :-1] - top).sum(axis=1, keepdims=True)
    for_rest = logits - top - np.log1p(below_top - np.exp(np.minimum(logits, second) - top))
    rivals = np.exp(ascending[:, :-2] - second).sum(axis=1, keepdims=True)
    return np.where(logits == top, top - second - np.log1p(rivals), for_rest)


def _content_order(labels: np.ndarray, scores: np.ndarray, further: list[np.ndarray]) -> np.ndarray:
    own = scores[np.arange(len(labels)), labels]
    order = np.argsort(own)
    order = order[np.argsort(labels[order], kind="stable")]
    # Only rows that tie on their own class's score pay for a sort on every column.
    same = (np.diff(own[order]) == 0) & (np.diff(labels[order]) == 0)
    tied = np.flatnonzero(np.append(same, False) | np.insert(same, 0, False))
    if len(tied):
        rows = order[tied]
        keys = (*(each[rows] for each in further), *scores[rows].T, own[rows], labels[rows])
        order[tied] = rows[np.lexsort(keys)]
    return order

"""Top tokens by saliency, their overlap, and the overlap that chance alone would give."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse

import numpy as np
from scipy import sparse

from cpfe_ray.config import Attribution
from cpfe_ray.stats.words import private_parts, words_in

SPLITS = 999
HIDDEN_TOKEN = "(hidden)"
_SPLITS_AT_ONCE = 37
_MIN_OCCURRENCES = {"excess": 1, "mean": 3}


@dataclass(frozen=True)
class TokenSample:
    """The saliency of one class's sampled texts, as matrices of texts by tokens."""

    vocabulary: np.ndarray  # sorted, so that a tie between columns is broken by token
    occurrences: sparse.csr_array
    scores: sparse.csr_array
    private: Collection[str] = ()  # the tokens that a report must not show

    @classmethod
    def of(
        cls,
        lengths: np.ndarray,
        tokens: Sequence[str],
        occurrences: np.ndarray,
        relative: np.ndarray,
        mean_saliency: np.ndarray,
        aggregation: str,
    ) -> "TokenSample":
        """Build the matrices from each text's distinct tokens, laid end to end.

        `lengths` says how many a text has. `relative` is a token's saliency over its text's mean,
        summed over its occurrences in that text.
        """
        vocabulary = sorted(set(tokens))
        column = {token: index for index, token in enumerate(vocabulary)}
        layout = np.array([column[t] for t in tokens], int), np.append(0, np.cumsum(lengths))
        shape = len(lengths), len(vocabulary)
        if aggregation == "excess":
            scores = relative - occurrences
        else:
            scores = relative * np.repeat(mean_saliency, lengths)
        return cls(
            np.array(vocabulary, object),
            sparse.csr_array((occurrences.astype(float), *layout), shape),
            sparse.csr_array((scores, *layout), shape),
        )

    @property
    def n_texts(self) -> int:
        return self.scores.shape[0]


@dataclass(frozen=True)
class ClassTokens:
    """One class's most salient tokens on a platform, and their overlap with the reference's."""

    n_texts: int
    top_tokens: list[str]
    jaccard: float | None = None
    resplit_jaccards: np.ndarray | None = None


def private_tokens(texts: Sequence[str], tokens: Sequence[Sequence[str]]) -> set[str]:
    """Return those of the texts' tokens that are mostly pieces of addresses, keys or numbers."""
    balance, bare = Counter[str](), cache(_bare)
    for text, own in zip(texts, tokens, strict=True):
        private = _bare(" ".join(private_parts(text)))
        public = set(map(bare, words_in(text))) if private else ()
        for token in own:
            is_private = private and bare(token) in private and bare(token) not in public
            balance[token] += 1 if is_private else -1
    return {token for token in balance if balance[token] >= 0 or any(map(str.isnumeric, token))}


def _bare(text: str) -> str:
    """Return a text without what tokenizers add or drop: case, accents, and the mark `##`."""
    letters = unicodedata.normalize("NFKD", text.removeprefix("##")).casefold()
    return "".join(filterfalse(unicodedata.combining, letters))


def jaccard(a: Collection[str], b: Collection[str]) -> float | None:
    union = len({*a, *b})
    return (len(a) + len(b) - union) / union if union else None


def describe(
    sample: TokenSample, reference: TokenSample | None, options: Attribution, seed: Sequence[int]
) -> ClassTokens:
    """Return a class's top tokens and, given the reference's sample, how far the two overlap."""
    tokens = top_tokens(sample, options)
    theirs = top_tokens(reference, options) if reference else []
    shown = [HIDDEN_TOKEN if token in sample.private else token for token in tokens]
    if reference is None or not tokens or not theirs:
        return ClassTokens(sample.n_texts, shown)
    resplit = _resplit_jaccards(sample, reference, options, np.random.default_rng(seed))
    return ClassTokens(sample.n_texts, shown, jaccard(tokens, theirs), resplit)


def top_tokens(sample: TokenSample, options: Attribution) -> list[str]:
    merit = _merit(sample.scores.sum(axis=0), sample.occurrences.sum(axis=0), options)
    best = np.argsort(-merit, kind="stable")[: options.top_k]
    return sample.vocabulary[best[merit[best] > -np.inf]].tolist()


def permutation_p(observed: float, resplit: np.ndarray) -> float:
    """Return the p value for an overlap this low, given the overlaps of random re-splits."""
    return (1 + int((resplit <= observed + 1e-12).sum())) / (1 + len(resplit))


def _merit(scores: np.ndarray, occurrences: np.ndarray, options: Attribution) -> np.ndarray:
    if options.aggregation == "mean":
        scores = scores / np.maximum(occurrences, 1)
    return np.where(occurrences >= _MIN_OCCURRENCES[options.aggregation], scores, -np.inf)


def _resplit_jaccards(
    first: TokenSample, second: TokenSample, options: Attribution, rng: np.random.Generator
) -> np.ndarray:
    """Pool two samples' texts, split them again at random many times, and return each overlap."""
    vocabulary = np.union1d(first.vocabulary, second.vocabulary)

    def pooled(a: sparse.csr_array, b: sparse.csr_array) -> sparse.csr_array:
        widened = []
        for side, part in ((first, a), (second, b)):
            columns = np.searchsorted(vocabulary, side.vocabulary)[part.indices]
            shape = side.n_texts, len(vocabulary)
            widened.append(sparse.csr_array((part.data, columns, part.indptr), shape))
        return sparse.vstack(widened).T.tocsr()

    scores = pooled(first.scores, second.scores)
    occurrences = pooled(first.occurrences, second.occurrences)
    in_first = (np.arange(first.n_texts + second.n_texts) < first.n_texts).astype(float)
    results = []
    for _ in range(SPLITS // _SPLITS_AT_ONCE):
        members = rng.permuted(np.tile(in_first, (_SPLITS_AT_ONCE, 1)), axis=1).T
        a, b = (
            _top_mask(_merit((scores @ side).T, (occurrences @ side).T, options), options.top_k)
            for side in (members, 1 - members)
        )
        results.append((a & b).sum(axis=1) / np.maximum((a | b).sum(axis=1), 1))
    return np.concatenate(results)


def _top_mask(merit: np.ndarray, k: int) -> np.ndarray:
    """Return which columns are among each row's top k. The leftmost wins a tie."""
    k = min(k, merit.shape[1])
    cut = np.partition(merit, -k, axis=1)[:, -k, None]
    above, at_cut = merit > cut, merit == cut
    room = k - above.sum(axis=1, keepdims=True)
    return (above | (at_cut & (at_cut.cumsum(axis=1) <= room))) & (merit > -np.inf)

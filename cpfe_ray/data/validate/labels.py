"""Matches labels, as people write them, to classes by name or by index."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from numbers import Integral

from cpfe_ray.data.formats.table import column_key
from cpfe_ray.data.validate.cells import MISSING
from cpfe_ray.errors import InputError, listed, may_be_a_text, quoted, quoted_cell
from cpfe_ray.escapes import visible
from cpfe_ray.limits import MAX_CLASSES
from cpfe_ray.model.protocol import head_classes
from cpfe_ray.stats.predictions import DROPPED, EMPTY

UNKNOWN = -3  # the result for a label that matches no class and no key of label_map

_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d{1,2})?")
_BOOLEANS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_PYTHONS_MISSING = "None"  # as often a label of its own, so it is never guessed
_AROUND_ANSWERS = " \t\r\n.!。\"'`*“”"  # what an LLM puts around its one word


def spelling(label: object) -> str:
    """Normalise a label for matching: ` Positive` becomes `positive`, and `1.0` becomes `1`."""
    text = unicodedata.normalize("NFKC", str(label)).replace("−", "-").strip().casefold()
    text = visible(text, keep_layout=True)  # escaped, as in the labelling file
    if not text.isdecimal() and _NUMBER.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return text


def _check_class_count(count: int) -> None:
    if not 2 <= count <= MAX_CLASSES:
        raise InputError(f"an audit needs from 2 to {MAX_CLASSES:,} classes, not {count:,}.")


def numbered_classes(n_classes: int) -> list[str]:
    """Return the names `0`, `1` and so on, for classes that have no others."""
    if not isinstance(n_classes, Integral):
        raise InputError(f"n_classes is {quoted(n_classes)}; give a whole number.")
    _check_class_count(n_classes)
    return [str(index) for index in range(n_classes)]


def _are_fractions(labels: Sequence[object]) -> bool:
    return all(re.fullmatch(r"0?[.,]\d+|[\d.,]+ ?%", str(x)) for x in labels)


def check_classes(classes: Sequence[str]) -> None:
    _check_class_count(len(classes))
    if len({spelling(name) for name in classes} - {""}) < len(classes):
        raise InputError(f"the classes ({listed(classes)}) need distinct, non-empty names.")


def class_order(found: Sequence[str], classes: Sequence[str]) -> list[int] | None:
    """Return each class's place among the names or indices in `found`, or None if those differ."""
    keys = [column_key(spelling(name)) for name in found]
    for wanted in ([column_key(spelling(c)) for c in classes], list(map(str, range(len(classes))))):
        if sorted(keys) == sorted(wanted):
            return [keys.index(key) for key in wanted]
    return None


class LabelMatcher:
    """Matches labels to classes: through label_map first, then by name, index or true/false."""

    def __init__(self, classes: Sequence[str], label_map: Mapping[str, str | None]) -> None:
        self.classes = list(classes)
        self._by_name = {spelling(name): index for index, name in enumerate(classes)}
        self._is_head = self.classes == head_classes(self.classes[-1])
        # With head=0, the label 0 still means no.
        if self._is_head and _NUMBER.fullmatch(spelling(classes[1])):
            del self._by_name[spelling(classes[1])]
        # Where classes are called 1 and 2, label 0 must not be taken for an index.
        numbered = any(_NUMBER.fullmatch(name) for name in self._by_name)
        self._by_index = {} if numbered else {str(i): i for i in range(len(classes))}
        self._mapped = {spelling(key): self._map_target(to) for key, to in label_map.items()}

    def match(self, label: object) -> int:
        """Return the index of a label's class, or else EMPTY, DROPPED or UNKNOWN."""
        text = "" if label is None else spelling(label)
        if not text or (text in MISSING and not self.knows(text)):
            return EMPTY
        key = self.key(label)
        return self._class_index(text) if key is None else self._mapped[key]

    def match_answer(self, answer: object) -> int:
        """Return the index of the class that a model's answer names, or else a negative number."""
        if answer is None:
            return EMPTY
        for each in (answer, str(answer).strip(_AROUND_ANSWERS)):
            if self.is_key(each):
                return self.match(each)
            if (index := self._class_index(spelling(each))) >= 0:
                break
        return index

    def unusable(self, answer: object) -> str:
        """Return the error message for an answer that names no class, where that is refused."""
        classes = listed(self.classes)
        problem = f"the answer {quoted_cell(answer)} names none of the classes ({classes})"
        if self.is_key(answer):
            problem = f"label_map drops the answer {quoted_cell(answer)}"
        if _are_fractions([answer]):
            return f"{problem}. If that is a probability, give it as one: see columns.prob"
        if answer is None or spelling(answer) in ("", *MISSING):
            problem = "the answer is empty"
        return (
            f"{problem}. Set fallback to the class that such rows get, or map the answer to a "
            "class with label_map, or list every class with classes"
        )

    def key(self, label: object) -> str | None:
        """Return the key of label_map that applies to a label, which may be `*`, or None."""
        text = spelling(label)
        # YAML turns the keys yes and no into booleans.
        for key in (text, {"yes": "true", "no": "false"}.get(text)):
            if key in self._mapped:
                return key
        may_be_missing = text in MISSING or str(label).strip() == _PYTHONS_MISSING
        is_other = text not in self._by_name and not may_be_missing
        return "*" if is_other and "*" in self._mapped else None

    def word_for(self, index: int) -> str:
        """Return a label that `match` would turn into this index."""
        words = ["", *self.classes, *(key for key in self._mapped if key != "*"), "other"]
        return next(word for word in [*words, str(index)] if self.match(word) == index)

    def is_key(self, label: object) -> bool:
        """Return whether label_map lists this label itself, rather than through `*`."""
        return self.key(label) not in (None, "*")

    def knows(self, label: object) -> bool:
        return spelling(label) in self._by_name or self.is_key(label)

    def is_index(self, label: object) -> bool:
        """Return whether a label is read as a class's index."""
        return spelling(label) in self._by_index and self.key(label) is None

    def is_guessed_boolean(self, label: object) -> bool:
        """Return whether a label is a boolean whose class is guessed from the classes' order."""
        second = spelling(self.classes[-1])
        is_obvious = self._is_head or second.startswith("pos") or second in {*_BOOLEANS, "1", "0"}
        return spelling(label) in _BOOLEANS.keys() - self._by_name and not (
            is_obvious or self.key(label) or len(self.classes) > 2
        )

    def refusal(self, labels: Sequence[object], advice: str) -> str:
        if _are_fractions(labels):
            return (
                f"some labels are fractions ({listed((str(x)[:6] for x in labels), 3)}), as shares "
                "of raters are, and the audit needs one class for each row. Turn them into "
                "classes first, for example by majority, and leave ties empty"
            )
        k = len(self.classes)
        verb = "are" if labels[2:] else "is"
        others = f" Nor {verb} {listed(map(quoted_cell, labels[1:]), 5)}." if labels[1:] else ""
        classes = listed(self.classes)
        message = f"label {quoted_cell(labels[0])} is not one of the classes ({classes})"
        if self._class_index(str(k - 1)) == k - 1 and _NUMBER.fullmatch(spelling(labels[0])):
            message += f", whose indices run from 0 to {k - 1}"
        if _PYTHONS_MISSING in labels:
            others += " None may be a missing label, so the key * does not match it."
        return f"{message}.{others} {advice}"

    def example_map(self, label: object) -> str:
        """Return an example of a label_map setting that would accept this unknown label."""
        text, k = spelling(label), len(self.classes)
        targets = [c if re.fullmatch(r"(?a)\w+", c) else i for i, c in enumerate(self.classes)]
        if text == str(k) and k <= 10:
            pairs = [f"{index + 1}:{target}" for index, target in enumerate(targets)]
            return f"'label_map={{{','.join(pairs)}}}' if the labels count from 1"
        is_plain = re.fullmatch(r"[\w.-]{1,30}", text, re.ASCII) and not may_be_a_text(text)
        key = text if is_plain else "LABEL"
        similar = [t for t in targets if isinstance(t, str) and spelling(t).startswith(text)]
        target = similar[0] if len(similar) == 1 else "CLASS"
        return f"'label_map={{{key}:{target}}}' (null drops; the key * is all the others)"

    def _class_index(self, text: str) -> int:
        known = self._by_index | self._by_name
        if text not in known and len(self.classes) == 2 and text in _BOOLEANS:
            # Classes called yes and no decide what true means; otherwise it is the second class.
            by_truth = {_BOOLEANS.get(name, name): index for name, index in known.items()}
            return by_truth.get(_BOOLEANS[text], UNKNOWN)
        return known.get(text, UNKNOWN)

    def _map_target(self, target: str | None) -> int:
        index = DROPPED if target is None else self._class_index(spelling(target))
        if index == UNKNOWN:
            raise InputError(
                f"label_map maps to {quoted(target)}, which is not one of the classes "
                f"({listed(self.classes)}). Map to a class, or to null to drop the rows."
            )
        return index

"""Why a check is unsettled, and what would settle it where more of the same rows would not."""

import math
from collections.abc import Callable, Sequence

from cpfe_ray.errors import counted
from cpfe_ray.judge import doubts
from cpfe_ray.judge.doubts import Doubt
from cpfe_ray.judge.pair import Pair
from cpfe_ray.report.wording.phrases import texts_of
from cpfe_ray.stats.sampling import MIN_GROUPS
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES

_PLAIN_NUMBER = "{:.3f}".format
_SIGNED_NUMBER = "{:+.3f}".format
_SIDES = {"platform": "here", "reference": "on the reference", "baseline": "in the baseline"}


def _ratio(log: float) -> str:
    return f"{math.exp(log):.2f}" if log < math.log(1000) else "over 1,000"


# Each measure's name, where {} stands for its class, and the format of its values.
_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "auc_change": ("the AUC change", "{:+.1f}%".format),
    "auc": ("the AUC", _PLAIN_NUMBER),
    "f1_drop": ("the macro F1 drop", _PLAIN_NUMBER),
    "adjusted_f1_drop": ("the adjusted F1 drop", _PLAIN_NUMBER),
    "recall": ("the recall of {}", _PLAIN_NUMBER),
    "precision": ("the precision of {}", _PLAIN_NUMBER),
    "fpr": ("the false positive rate of {}", _PLAIN_NUMBER),
    "ece": ("the ECE", _PLAIN_NUMBER),
    "raw_rate": ("the rate of {} over the reference's", _ratio),
    "adjusted_rate": ("the adjusted rate of {} over the reference's", _ratio),
    "recall_ratio": ("the recall of {} over the reference's", _ratio),
    "recall_change": ("the recall of {} less the reference's", _SIGNED_NUMBER),
    "precision_ratio": ("the adjusted precision of {} over the reference's", _ratio),
    "precision_change": ("the adjusted precision of {} less the reference's", _SIGNED_NUMBER),
    "fpr_ratio": ("the false positive rate of {} over the reference's", _ratio),
    "fpr_change": ("the false positive rate of {} less the reference's", _SIGNED_NUMBER),
    "tpr_gap": ("the TPR gap of {}", _PLAIN_NUMBER),
    "auc_since": ("the change in macro AUC", _SIGNED_NUMBER),
    "f1_since": ("the change in macro F1", _SIGNED_NUMBER),
    "recall_since": ("the change in the recall of {}", _SIGNED_NUMBER),
    "precision_since": ("the change in the precision of {}", _SIGNED_NUMBER),
}


def measure_name(pair: Pair, measure: str, class_index: int | None) -> str:
    """Return a measure as a noun phrase, such as "the recall of toxic"."""
    name = _MEASURES[measure][0] if measure in _MEASURES else f"the {measure.replace('_', ' ')}"
    return name if class_index is None else name.format(pair.classes[class_index])


def cause(pair: Pair, doubt: Doubt) -> str:
    """Return a doubt as a clause that can follow "Inconclusive:"."""
    match doubt:
        case doubts.WideInterval(measure, index, interval, is_joint):
            _, shown = _MEASURES.get(measure, ("", _PLAIN_NUMBER))
            ends = f"from {shown(interval.low)} to {shown(interval.high)}"
            kind = " (a joint interval)" if is_joint else ""
            return f"{measure_name(pair, measure, index)} could be anywhere {ends}{kind}"
        case doubts.Undefined(measure, index, reason):
            return f"{measure_name(pair, measure, index)} is undefined, as {reason}"
        case doubts.FewExamples(side, index, count, counts_groups):
            found = counted(count, "example")
            if counts_groups:
                found = f"examples in {counted(count, 'group')}"
            needed = f"where {MIN_CLASS_EXAMPLES} are needed"
            return f"class {pair.classes[index]} has {found} {_SIDES[side]}, {needed}"
        case doubts.FewGroups(side, count):
            return f"there are {count:,} of the {MIN_GROUPS} groups needed {_SIDES[side]}"
        case doubts.SmallSlices():
            groups = f", in {MIN_GROUPS} groups" if pair.platform.groups else ""
            return f"no slice has {MIN_CLASS_EXAMPLES} examples of one class{groups}"
        case doubts.UnsettledDrift():
            return "it is not clear whether its traffic has drifted"
        case doubts.ClusteredErrors(groups, measure, index):
            return (
                f"{counted(groups, 'group')} cannot show that {measure_name(pair, measure, index)} "
                "is within its limit, as a few others could hold most of the errors"
            )
        case doubts.FewRows(rarest):
            rows = counted(pair.platform.n, "row")
            return f"a class has {counted(rarest, 'example')} among only {rows}"
        case doubts.CalibrationNoise(ceiling):
            rows = f"{pair.platform.n:,} rows"
            return f"a perfectly calibrated model could show up to {ceiling:.3f} on {rows}"
        case doubts.RatesDisagree(index):
            return f"the raw and adjusted DI of {pair.classes[index]} disagree"
        case doubts.FewTexts():
            return f"attribution.max_texts is below {MIN_CLASS_EXAMPLES}"
        case doubts.NoOverlap(classes):
            return f"there is no overlap to measure for {pair.names(classes)}"
        case doubts.OverlapByChance(p_value):
            return (
                "so low an overlap is not distinguishable from that baseline "
                f"(p = {p_value:.2g}), which more texts would raise"
            )
        case doubts.InputInDoubt(notice):
            is_reference = notice.platform == pair.reference_name
            return f"on {notice.platform}, {notice.cause}" if is_reference else notice.cause
        case doubts.WithoutPairing(inner):
            return cause(pair, inner)
    raise NotImplementedError(doubt)


def shortage(pair: Pair, found: Sequence[Doubt]) -> str:
    """Return a sentence on which texts are too few, and for what, going by the largest doubt."""
    doubt = max(found, key=lambda each: max(each.growth, each.reference_growth))
    if not isinstance(doubt, doubts.WideInterval):
        return f"It cannot pass yet: {cause(pair, doubt)}"
    is_here = doubt.growth >= doubt.reference_growth
    side = pair.platform if is_here else pair.reference
    owner = "Its" if is_here else "The reference's"
    index, rate = doubt.class_index, doubt.measure.partition("_")[0]
    if doubt.measure == "ece":
        return f"{owner} {side.n:,} labelled texts are too few to show that its confidence is sound"
    if index is None:
        index, claim = int(side.class_sizes.argmin()), "it tells the classes apart well enough"
        if doubt.measure.endswith("_since"):
            claim = f"it is no worse than {pair.settings.baseline}"
    elif pair.positive is None:
        claim = "it is right on enough of them"
        if rate not in ("recall", "tpr"):
            claim = f"it answers {pair.classes[index]} for the right texts"
    else:
        # A class's precision and FPR rest on the other class's errors.
        index = 1 - index if rate in ("precision", "fpr") else index
        claim = f"it {'finds enough' if index == pair.positive else 'flags few enough'} of them"
    texts = f"{int(side.class_sizes[index]):,} labelled {texts_of(pair.classes[index])}"
    return f"{owner} {texts} are too few to show that {claim}"


def remedy(pair: Pair, doubt: Doubt) -> str:
    """Return what to do about a doubt that more of the same rows would not lift."""
    match doubt:
        case doubts.WideInterval():
            return (
                "Add unlabelled rows, here or on the reference: labels alone would not settle it."
            )
        case doubts.Undefined(class_index=int(index)):
            return f"Retrain: the model never answers {pair.classes[index]} here."
        case doubts.Undefined(measure="comparison"):
            return "Give it the name that it has in the baseline, or audit that model on it too."
        case doubts.FewExamples(side, index):
            texts = f"{MIN_CLASS_EXAMPLES} texts of class {pair.classes[index]}"
            return f"Label at least {texts} {_SIDES[side]}: it has none."
        case doubts.RatesDisagree():
            return "Set equity_on=adjusted, which allows for the mix of classes."
        case doubts.FewTexts() | doubts.NoOverlap() | doubts.OverlapByChance():
            return "Label more texts, or raise attribution.max_texts, to compare words."
        case doubts.InputInDoubt(notice):
            return notice.remedies
        case doubts.WithoutPairing(_, how_to_pair):
            return how_to_pair
    raise NotImplementedError(doubt)

"""The doubts that come from a sample itself: too few examples or groups, or suspect input."""

from collections.abc import Collection, Iterable, Sequence

from cpfe_ray.errors import counted
from cpfe_ray.judge.sides import Sides
from cpfe_ray.limits import MIN_CLASS_EXAMPLES
from cpfe_ray.notice import Notice, blocking_doubts
from cpfe_ray.runs.verdicts import Check, Doubt
from cpfe_ray.stats.sample import MIN_GROUPS
from cpfe_ray.stats.summary import Sizes

HERE = "here"
THERE = {
    "reference": "on the reference",
    "rest": "in the rest",
    "baseline": "in the baseline",
    "anchor": "in the anchor",
    "origin": "in the first run",
}


def few_examples(sides: Sides, class_index: int | None = None) -> list[Doubt]:
    """Return a doubt for each side with too few examples of that class, or else of its rarest."""
    doubts, classes = [], sides.judged_classes if class_index is None else [class_index]
    for where, side in _named(sides) if len(classes) else ():
        sizes = side.class_units
        rarest = classes[sizes[classes].argmin()]
        if (count := int(sizes[rarest])) >= MIN_CLASS_EXAMPLES:
            continue
        name, found = sides.classes[rarest], counted(count, "example")
        found = f"examples in {counted(count, 'group')}" if side.groups else found
        needed = f"where {MIN_CLASS_EXAMPLES} are needed"
        doubt = Doubt(cause=f"class {name} has {found} {where}, {needed}")
        if count:
            doubt = _needing(doubt, where, MIN_CLASS_EXAMPLES / count)
        else:
            fix = f"Label at least {MIN_CLASS_EXAMPLES} texts of class {name} {where}: it has none."
            doubt = doubt.changed(action="label", fix=fix)
        own = tuple(float(at == rarest) for at in range(len(sizes)))  # its likely stratum
        doubts.append(doubt.changed(**{"strata" if where == HERE else "reference_strata": own}))
    return doubts


def few_groups(where: str, count: int | None) -> list[Doubt]:
    """Return a doubt if the rows of one side, such as HERE, come in too few groups."""
    if count is None or count >= MIN_GROUPS:
        return []
    doubt = Doubt(cause=f"there are {count:,} of the {MIN_GROUPS} groups needed {where}")
    return [_needing(doubt, where, MIN_GROUPS / count)]


def about_input(
    notices: Iterable[Notice], as_given: Collection[str], where: str = "", gate: str | None = None
) -> list[Doubt]:
    """Return the doubts about a platform's input that allow a failure but no pass.

    They are those that touch every axis or, with `gate`, those that single out that one.
    """
    blocking = blocking_doubts(notices, as_given)
    found = (each for each in blocking if (gate in each.axes if gate else not each.axes))
    return [Doubt(cause=where + d.cause, action=d.action, fix=d.remedies) for d in found]


def with_doubts_of(sides: Sides, checks: Sequence[Check]) -> list[Check]:
    """Return the checks with the doubts that hold for all the checks of these two sides."""
    few = [doubt for where, side in _named(sides) for doubt in few_groups(where, side.groups)]
    return [
        check if check.stands_alone else check.doubting(few).doubting_a_pass(sides.input_doubts)
        for check in checks
    ]


def _named(sides: Sides) -> list[tuple[str, Sizes]]:
    both = [(HERE, sides.platform), (THERE[sides.against], sides.reference)]
    return both[:1] if sides.platform is sides.reference else both


def _needing(doubt: Doubt, where: str, growth: float) -> Doubt:
    """Return the doubt as one that `growth` times the rows of that side would settle."""
    if where == HERE:
        return doubt.changed(growth=growth)
    return doubt.changed(growth=1.0, reference_growth=growth)

"""Settles a run's classes or heads, and which of the model's outputs stands for each."""

from collections.abc import Sequence
from typing import Any

from cpfe_ray.cluster.choice import first_rows
from cpfe_ray.config import Cluster, JobConfig
from cpfe_ray.data.classes import classes_in, has_one_choice, heads_in
from cpfe_ray.data.discover.sources import Listing, TableObject
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.reading import Piece
from cpfe_ray.data.validate.labels import check_classes, class_order, numbered_classes, spelling
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.judge.axes.discrimination import CLASS_LIMITS
from cpfe_ray.model.predictor import ONE_CHOICE
from cpfe_ray.model.protocol import Model, head_classes

Listings = Sequence[Listing | Failure]  # the reference's first


def heads_of(config: JobConfig, model: Model | None, listings: Listings) -> list[str]:
    """Return the heads that the `head` setting names, or refuse scores that are not of heads."""
    named = config.chosen("head") or []
    heads = list(dict.fromkeys([named] if isinstance(named, str) else named))
    if model and heads:
        return _output_names(config, model) if heads == ["*"] else heads
    if not heads or not listings:
        return heads
    if isinstance(listing := listings[0], Failure):
        if heads == ["*"]:
            raise InputError(str(listing))
        return heads
    source, piece = listing.source, _pieces(listing, config.cluster)[0]
    try:
        if "single_label_head" not in source.options.as_given and has_one_choice(source, piece):
            raise InputError(ONE_CHOICE)
        return heads_in(source, piece) if heads == ["*"] else heads
    except InputError as error:
        raise InputError(str(Failure.of(source.name, piece.place, error))) from None


def classes_of(
    config: JobConfig, model: Model | None, head: str | None, listings: Listings, reference: str
) -> list[str]:
    """Return the model's classes: a head's two, those that are listed, or else its own."""
    classes = config.chosen("classes")
    if classes:
        check_classes(classes)
    if classes and head and not model:
        raise InputError(f"head makes the classes {listed(head_classes(head))}. Leave classes out.")
    classes = head_classes(head) if head else classes or (model and model.classes)
    classes = classes or _classes_of_tables(listings, config.cluster, reference)
    check_classes(classes)
    return classes


def limits_of_head(config: JobConfig, head: str, heads: Sequence[str]) -> dict[str, Any]:
    """Return each map of limits by class, without the entries that are for the other heads."""
    others = {spelling(name) for each in heads if each != head for name in head_classes(each)}
    return {
        key: {name: limit for name, limit in limits.items() if spelling(name) not in others}
        for key in CLASS_LIMITS.values()
        if isinstance(limits := getattr(config, key), dict)
    }


def output_of_head(config: JobConfig, model: Model, head: str) -> int:
    """Return a head's position among a model's outputs, or refuse a name that it lacks."""
    outputs = _output_names(config, model)
    names = [name.casefold() for name in outputs]
    if head.casefold() not in names:
        advice = " Name them in order with classes." if names[0] == "0" else ""
        raise InputError(
            f"model {quoted(model.name, 200)}: head {quoted(head)} is not one of its outputs "
            f"({listed(outputs, 30)}).{advice}"
        )
    return names.index(head.casefold())


def outputs_of_classes(model: Model, classes: Sequence[str]) -> list[int]:
    """Return the model's output for each class, or refuse classes that are not the model's."""
    if order := class_order(model.classes, classes):
        return order
    advice = "Leave classes out, and match the files' labels to the model's with label_map."
    if model.classes == numbered_classes(len(model.classes)):
        advice = "Give one name for each, in that order."
    raise InputError(
        f"classes is ({listed(classes)}), but model {quoted(model.name, 200)} has "
        f"({listed(model.classes)}). {advice}"
    )


def _output_names(config: JobConfig, model: Model) -> list[str]:
    names = config.chosen("classes")
    if names and model.classes != list(map(str, range(len(names)))):
        raise InputError(
            f"model {quoted(model.name, 200)}: its outputs are ({listed(model.classes, 30)}). With "
            "head, classes only gives a name to each of a model's numbered outputs. Correct it or "
            "leave it out."
        )
    return names or model.classes


def _classes_of_tables(listings: Listings, cluster: Cluster, reference: str) -> list[str]:
    """Return the classes that the reference's table names.

    If it cannot be read, another platform's serve, so that every problem is reported at once.
    """
    problems = []
    for each in listings:
        found: list[str] | Failure | Listing = each
        if isinstance(each, Listing):
            try:
                found = classes_in(each.source, _pieces(each, cluster), reference)
            except InputError as error:
                found = Failure.of(each.source.name, each.source.origin, error)
        if isinstance(found, list):
            return found
        problems.append(str(found))
    if problems:
        raise InputError(*problems)
    return numbered_classes(2)  # a dry run of datasets alone reads nothing


def _pieces(listing: Listing, cluster: Cluster) -> list[Piece]:
    """Return a source's tables. Of a Dataset, that is only its first rows."""
    source, held = listing.source, listing.source.origin
    if not isinstance(held, TableObject):
        return [Piece.of_file(file, source.options) for file in listing.files]
    return [Piece.in_memory(held, first_rows(held, cluster) if held.is_dataset else held.rows)]

"""From a configuration to what is to be read and scored, with every cheap check made first."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cpfe_ray.config import MAX_PLATFORMS, FileOptions, JobConfig
from cpfe_ray.data.columns import class_order
from cpfe_ray.data.formats import check_encoding
from cpfe_ray.data.ingest import Failure, classes_in
from cpfe_ray.data.labels import check_classes
from cpfe_ray.data.sources import Source, expand, identity, looks_like_path, platform_name
from cpfe_ray.data.staging import Rules, StagedPlatform
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.model import require_nlp
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.runs import check_writable

if TYPE_CHECKING:
    from cpfe_ray.model.card import ModelCard


@dataclass(frozen=True)
class Plan:
    sources: list[Source]
    reference: str
    rules: Rules
    card: "ModelCard | None"
    output_of_class: list[int]
    output: Location
    cache: Location


def make_plan(config: JobConfig) -> Plan:
    reference, sources = _sources(config)
    output = Location.parse(config.output)
    cache = Location.parse(config.cache) if config.cache else output / "cache"
    check_writable(output, "output")
    if config.cache:
        check_writable(cache, "cache")
    classes, card, order = config.classes or config.suite.classes, None, []
    if classes:
        check_classes(classes)
    if model := config.model or config.suite.model:
        require_nlp()
        from cpfe_ray.model.card import read_card

        card = read_card(model, config.inference.max_length, config.inference.trust_remote_code)
        classes = classes or card.labels
        check_classes(classes)
        order = _output_of_class(card, classes)
    rules = Rules(
        classes=classes or _classes_of_scores(sources),
        has_model=card is not None,
        slices=(config.suite.slices or []) if config.slices is None else config.slices,
        saliency_texts=config.attribution.max_texts if config.attribution.enabled else 0,
        seed=config.seed,
    )
    return Plan(sources, reference, rules, card, order, output, cache)


def sort_out(
    plan: Plan, results: Sequence[StagedPlatform | Failure]
) -> tuple[list[StagedPlatform], list[Failure]]:
    """The usable platforms, the reference first, and the others. Raises if no audit is left."""
    _check_names([result.name for result in results])
    failures = [result for result in results if isinstance(result, Failure)]
    usable = [result for result in results if isinstance(result, StagedPlatform)]
    usable.sort(key=lambda platform: platform.name != plan.reference)
    if usable:
        failures = [_pointed_to_suites(failure) for failure in failures]
    if not usable or usable[0].name != plan.reference or len(usable) < 2:
        if failures:
            raise InputError(*map(str, failures))
        if usable[0].name == plan.reference:
            raise _only_reference()
        raise InputError(
            f"reference {quoted(plan.reference)} is not one of the platforms "
            f"({listed(platform.name for platform in usable)}). Give one of those names or the "
            "path of one platform. A file with a platform column holds several: pass it as "
            "platform= and name the reference, or set columns.platform=false."
        )
    for column in plan.rules.slices:
        if not any(column in platform.slice_values for platform in usable):
            raise InputError(f"slices names {quoted(column)}, but no platform has that column.")
    return usable, failures


def _pointed_to_suites(failure: Failure) -> Failure:
    """An option that mends this file could spoil those that are read well without it."""
    if not re.search(r"\b(read|columns)\.[a-z]", failure.problem):
        return failure
    advice = "To set an option for this file alone, use a suite; see docs/inputs.md."
    return replace(failure, problem=f"{failure.problem} {advice}")


def _sources(config: JobConfig) -> tuple[str, list[Source]]:
    suite = config.suite
    options = suite.overlaid(config)
    places = {name: Location.parse(entry.path) for name, entry in suite.platforms.items()}
    users = Counter(places.values())
    named = {
        name: Source(
            name,
            place,
            options.overlaid(suite.platforms[name]),
            named_by_suite=True,
            shares_table=users[place] > 1,
        )
        for name, place in places.items()
    }
    reference = config.reference or suite.reference
    if reference is None:
        raise InputError(
            "there is no reference. Add reference=PATH, the data that the others are compared with."
        )
    found = _resolve(reference, named, options)
    if len(found) > 1:
        raise InputError(f"reference matches {len(found)} files. Give one file, or their folder.")
    if found:
        reference = found[0].name
    for entry in named if config.platform is None else config.platform:
        matches = _resolve(entry, named, options)
        if not matches:
            known = f"the suite's platforms ({listed(named)})" if named else "any suite's platforms"
            raise InputError(f"platform {quoted(entry)} is not a file, a folder or one of {known}.")
        found += matches
    sources = list({(source.name, identity(source.location)): source for source in found}.values())
    if not sources:
        raise _only_reference()
    _check_names([source.name for source in sources])
    for source in sources:
        check_encoding(source.options)
    return reference, sources


def _resolve(entry: str, named: dict[str, Source], options: FileOptions) -> list[Source]:
    if entry in named:
        return [named[entry]]
    if not looks_like_path(entry):
        return []
    in_suite = {source.location: source for source in named.values()}
    return [in_suite.get(at) or Source(platform_name(at), at, options) for at in expand(entry)]


def _check_names(names: Sequence[str]) -> None:
    if len(names) > MAX_PLATFORMS:
        raise InputError(f"{len(names):,} platforms is over the limit of {MAX_PLATFORMS:,} a run.")
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{count} platforms are called {quoted(name)}. Rename a file, or name the "
                "platforms in a suite; see docs/inputs.md."
            )


def _only_reference() -> InputError:
    return InputError("there is only the reference. Add platform=PATH to compare with it.")


def _classes_of_scores(sources: Sequence[Source]) -> list[str]:
    """The reference's. If it has none, another's, so that every problem is reported at once."""
    problems = []
    for source in sources:
        try:
            return classes_in(source)
        except InputError as error:
            problems.append(str(error))
    raise InputError(*problems)


def _output_of_class(card: "ModelCard", classes: Sequence[str]) -> list[int]:
    order = class_order(card.labels, classes)
    if order is None:
        advice = "Leave classes out, and match the files' labels to the model's with label_map."
        raise InputError(
            f"classes is ({listed(classes)}), but model {quoted(card.name, 200)} has "
            f"({listed(card.labels)}). "
            + (advice if card.has_named_labels else "Give one name for each, in that order.")
        )
    return order

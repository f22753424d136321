"""Turns a configuration into what each step needs, after making every cheap check."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from cpfe_ray.cluster import session
from cpfe_ray.cluster.choice import Demand, first_rows, refuse_client, refuse_in_process
from cpfe_ray.config import Cluster, JobConfig
from cpfe_ray.data.discover.selection import choose_sources
from cpfe_ray.data.discover.sources import Listing, Source, TableObject
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.formats.files import text_equivalent_size
from cpfe_ray.data.read_settings import ReadSettings
from cpfe_ray.data.reading import Piece, classes_in
from cpfe_ray.data.validate.labels import check_classes, class_order, numbered_classes
from cpfe_ray.data.validate.positive import Positive
from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.judge.document import Rules
from cpfe_ray.judge.gates import resolve_settings
from cpfe_ray.labelling.sheet import Sheet
from cpfe_ray.model import importing_nlp
from cpfe_ray.model.protocol import Explainable, Head, Model, head_classes
from cpfe_ray.redaction import redact_values
from cpfe_ray.report.index import check_output
from cpfe_ray.runs.baseline.choice import choose_baseline
from cpfe_ray.runs.baseline.run import Baseline
from cpfe_ray.runs.provenance import PRECOMPUTED
from cpfe_ray.runs.stored import StoredRun
from cpfe_ray.steps.read import SMALL_INPUT_BYTES, Inputs, stored_bytes
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.model_kinds import model_of, names_a_transformer
from cpfe_ray.storage.cache import ScoreCache
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.runs import check_writable, output_locations


@dataclass(frozen=True)
class Plan:
    """Everything that is settled about a run before any of its rows are read."""

    config: JobConfig
    rules: Rules
    inputs: Inputs
    model: Model | None
    outputs: Outputs | None
    baseline: Baseline | None
    demand: Demand
    output: Location
    shown_config: dict[str, Any]
    command: str | None  # the one that started the run, without `to_label`


class Sweep(NamedTuple):
    """Whether a run is its Hydra sweep's baseline, and whether that sweep varies `platform`."""

    is_baseline: bool = False  # of the other runs, so that it is not itself compared
    varies_platform: bool = False


NO_SWEEP = Sweep()


def make_plan(
    config: JobConfig,
    live: Any = None,
    frames: Mapping[str, TableObject] = {},
    baseline: StoredRun | None = None,
    sweep: Sweep = NO_SWEEP,
    command: str | None = None,
) -> Plan:
    """List the inputs, and settle the model, the classes and the baseline, or raise InputError.

    `live`, `frames` and `baseline` are objects from Python, which take the place of the model, the
    suite's entries and the baseline that the configuration names.
    """
    output = Location.parse(config.output)
    cache = Location.parse(config.cache) if config.cache else output / "cache"
    written = [*output_locations(output), cache]
    try:
        reference, sources = choose_sources(config, frames, written)
    except PermissionError as error:
        raise InputError(f"{first_line(error)}. Inputs need permission to list and read.") from None
    check_output(output)
    if config.cache:
        check_writable(cache, "cache")
    options = config.suite.overlaid(config)
    sheet = (
        Sheet.read(Location.parse(config.labels), options.read.encoding) if config.labels else None
    )
    datasets = [source for source in sources if source.dataset]
    if datasets:
        refuse_in_process(config.cluster, f"platform {quoted(datasets[0].name)} is a dataset")
    skipped = datasets if config.dry_run else []
    given = (config.model or config.suite.model or None) if live is None else live
    if (given is not None or datasets) and not config.dry_run:
        refuse_client(config.cluster, "a dataset" if datasets else "a model")
    with ThreadPoolExecutor(16) as pool:  # in object storage, each is a few round trips
        listings = list(
            pool.map(partial(_listing, written), (s for s in sources if s not in skipped))
        )
    is_large = stored_bytes(listings) > SMALL_INPUT_BYTES and not config.dry_run
    if is_large and names_a_transformer(given) and config.cluster.mode != "in_process":
        session.connect(config.cluster, meanwhile=importing_nlp)  # each takes seconds
    head = config.head or config.suite.head
    model, classes = _model_and_classes(config, given, head, options.as_given)
    classes = classes or _classes_of_scores(listings, config.cluster)
    check_classes(classes)
    entries = config.suite.slices if config.slices is None else config.slices
    slices = list(dict.fromkeys(entries or ()))
    outputs = _outputs(model, classes, cache, config) if model else None
    positive = _positive(config, classes, head, sources) if listings else Positive()
    with_suite = {"as_given": options.as_given, "slices": slices or None}
    settings, chosen = config.settings.model_copy(update=with_suite), None
    if listings:
        name = config.name or (model.name if model else PRECOMPUTED)
        own = config.model_copy(update={"baseline": None}) if sweep.is_baseline else config
        chosen = choose_baseline(own, name, classes, baseline, command, sweep.varies_platform)
        settings = settings.model_copy(update={"baseline": chosen.name}) if chosen else settings
        has_saliency = outputs.saliency_texts > 0 if outputs else None
        settings = resolve_settings(settings, classes, positive.name_in(classes), has_saliency)
    reading = ReadSettings(
        classes,
        model is not None,
        slices,
        config.dry_run,
        config.weak_spots or config.examples > 0,
        head,
        bool(config.to_label or sheet),
        positive,
    )
    inputs = Inputs(
        listings,
        reference,
        reading,
        [source.name for source in skipped],
        sheet,
        may_lack_labels=config.to_label > 0,
        needs_texts=config.examples > 0,
        missing=partial(chosen.missing, as_given=options.as_given) if chosen else lambda _: [],
    )
    rules = Rules(
        reference, classes, settings, config.gates is None, chosen.failures if chosen else ()
    )
    demand = _demand(listings, model, cache, config.n_boot)
    # Later runs go by fail_on, so it must stay as it is.
    shown = redact_values(config.model_dump(mode="json")) | {"fail_on": config.fail_on}
    return Plan(config, rules, inputs, model, outputs, chosen, demand, output, shown, command)


def _model_and_classes(
    config: JobConfig, given: Any, head: str | None, as_given: Sequence[str]
) -> tuple[Model | None, list[str] | None]:
    classes = config.classes or config.suite.classes
    if classes:
        check_classes(classes)
    if classes and head and given is None:
        raise InputError(f"head makes the classes {listed(head_classes(head))}. Leave classes out.")
    model = model_of(
        given, Head(head, classes) if head else None, config.inference, classes, as_given
    )
    return model, head_classes(head) if head else classes or (model.classes if model else None)


def _positive(
    config: JobConfig, classes: Sequence[str], head: str | None, sources: Sequence[Source]
) -> Positive:
    named = config.suite.positive if config.positive is None else config.positive
    are_typed = bool(config.classes or config.suite.classes)
    positive = Positive.of(
        classes, named, config.threshold, are_typed, (s.threshold for s in sources)
    )
    if head and positive.index != 1:
        raise InputError(f"head makes {quoted(head)} the positive class. Leave positive out.")
    return positive


def _listing(written: Sequence[Location], source: Source) -> Listing | Failure:
    try:
        return source.listing(written)
    except InputError as error:
        return Failure.of(source.name, source.origin, error)


def _classes_of_scores(listings: Sequence[Listing | Failure], cluster: Cluster) -> list[str]:
    """Return the classes that the reference's columns of scores name.

    If it cannot be read, another platform's serve, so that every problem is reported at once.
    """
    problems = []
    for listing in listings:
        found = listing if isinstance(listing, Failure) else _classes_in(listing, cluster)
        if not isinstance(found, Failure):
            return found
        problems.append(str(found))
    if problems:
        raise InputError(*problems)
    return numbered_classes(2)  # a dry run of datasets alone reads nothing


def _classes_in(listing: Listing, cluster: Cluster) -> list[str] | Failure:
    source, held = listing.source, listing.source.origin
    if not isinstance(held, TableObject):
        return classes_in(source, Piece.of_file(listing.files[0], source.options))
    try:
        rows = first_rows(held, cluster) if held.is_dataset else held.rows
    except InputError as error:
        return Failure.of(source.name, held, error)
    return classes_in(source, Piece.in_memory(held, rows))


def _outputs(model: Model, classes: Sequence[str], cache: Location, config: JobConfig) -> Outputs:
    """Return where the model's outputs are cached, and how they map to the classes."""
    order = class_order(model.classes, classes)
    if order is None:
        advice = "Leave classes out, and match the files' labels to the model's with label_map."
        if model.classes == numbered_classes(len(model.classes)):
            advice = "Give one name for each, in that order."
        raise InputError(
            f"classes is ({listed(classes)}), but model {quoted(model.name, 200)} has "
            f"({listed(model.classes)}). {advice}"
        )
    explains = config.attribution.enabled and isinstance(model, Explainable)
    return Outputs(
        ScoreCache.for_model(cache, model.revision, model.options),
        order,
        model.score_kind,
        config.attribution.max_texts if explains else 0,
        config.seed,
        is_reusable=bool(model.revision),
    )


def _demand(
    listings: Sequence[Listing | Failure], model: Model | None, cache: Location, n_boot: int
) -> Demand:
    """Return an estimate of the run's work, from which the executor is chosen."""
    readable = [listing for listing in listings if isinstance(listing, Listing)]
    size: float = sum(
        text_equivalent_size(file.location, file.size, listing.source.options)
        for listing in readable
        for file in listing.files
    )
    needs = {
        file: f"the cluster's workers have no model folder {file.parent}. Put it at that path on "
        "every node, or give a Hugging Face id."
        for file in map(Location.parse, model.needed_files if model else ())
    }
    size = math.inf if any(each.source.dataset for each in readable) else size
    # At 2,000 replicates, reading and resampling take about equally long.
    return Demand(model is not None, size * (1 + n_boot / 2000) / 2, cache, needs)

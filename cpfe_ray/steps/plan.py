"""From a configuration to what each step needs, with every cheap check made first."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from cpfe_ray.axes.gates import settled
from cpfe_ray.cluster.choice import Demand
from cpfe_ray.config import Inference, JobConfig
from cpfe_ray.data.columns import class_order
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.formats import plain_size
from cpfe_ray.data.labels import check_classes, numbered_classes
from cpfe_ray.data.reading import Rules, classes_in
from cpfe_ray.data.sources import Listing, Source
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.model import require_nlp
from cpfe_ray.model.protocol import Explainable, Model
from cpfe_ray.redaction import redact_values
from cpfe_ray.steps.cached import Outputs
from cpfe_ray.steps.keep import Keeping
from cpfe_ray.steps.read import Inputs
from cpfe_ray.steps.selection import choose_sources
from cpfe_ray.steps.summarise import Statistics
from cpfe_ray.storage.cache import ScoreCache
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.runs import check_writable


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    model: Model | None
    outputs: Outputs | None
    statistics: Statistics
    keeping: Keeping
    demand: Demand
    output: Location
    shown_config: dict[str, Any]


def make_plan(config: JobConfig, model: Model | None = None) -> Plan:
    reference, sources = choose_sources(config)
    output = Location.parse(config.output)
    cache = Location.parse(config.cache) if config.cache else output / "cache"
    check_writable(output, "output")
    if config.cache:
        check_writable(cache, "cache")
    with ThreadPoolExecutor(16) as pool:  # in object storage, each is a few round trips
        listings = list(pool.map(_listing, sources))
    classes = config.classes or config.suite.classes
    if classes:
        check_classes(classes)
    model = model or _model_named(config.model or config.suite.model, config.inference)
    classes = classes or (model.classes if model else _classes_of_scores(listings))
    check_classes(classes)
    slices = (config.suite.slices or []) if config.slices is None else config.slices
    outputs = _outputs(model, classes, cache, config) if model else None
    settings = settled(config.settings, classes, bool(outputs and outputs.saliency_texts))
    rules = Rules(classes, model is not None, slices, config.dry_run, config.examples > 0)
    return Plan(
        Inputs(listings, reference, rules),
        model,
        outputs,
        Statistics(len(classes), settings, config.attribution, config.cluster.replicate_chunks),
        Keeping(classes, settings.threshold, config.rows, config.examples, bool(config.cache)),
        _demand(listings, model, cache, config.n_boot),
        output,
        redact_values(config.model_dump(mode="json")),
    )


def _listing(source: Source) -> Listing | Failure:
    try:
        return source.listing()
    except InputError as error:
        return Failure.of(source.name, source.location, error)


def _model_named(name: str | None, options: Inference) -> Model | None:
    """The one place that knows the kinds of model."""
    if not name:
        return None
    require_nlp()
    from cpfe_ray.model.card import read_card
    from cpfe_ray.model.transformer import Transformer

    card = read_card(name, options.max_length, options.trust_remote_code)
    return Transformer(card, options.precision, options.batch_tokens)


def _classes_of_scores(listings: Sequence[Listing | Failure]) -> list[str]:
    """The reference's. If it has none, another's, so that every problem is reported at once."""
    problems = []
    for listing in listings:
        found = listing if isinstance(listing, Failure) else classes_in(listing)
        if not isinstance(found, Failure):
            return found
        problems.append(str(found))
    raise InputError(*problems)


def _outputs(model: Model, classes: Sequence[str], cache: Location, config: JobConfig) -> Outputs:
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
    )


def _demand(
    listings: Sequence[Listing | Failure], model: Model | None, cache: Location, n_boot: int
) -> Demand:
    size = sum(
        plain_size(file, size, listing.source.options)
        for listing in listings
        if isinstance(listing, Listing)
        for file, size in listing.files
    )
    needs = {}
    if model and model.needed_file:
        file = Location.parse(model.needed_file)
        needs[file] = (
            f"the cluster's workers have no model folder {file.parent}. Put it at that path on "
            "every node, or give a Hugging Face id."
        )
    # At 2,000 replicates, reading and resampling take about equally long.
    return Demand(model is not None, size * (1 + n_boot / 2000) / 2, cache, needs)

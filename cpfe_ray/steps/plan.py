"""Turns a configuration into what each step needs, after making every cheap check."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from cpfe_ray.cluster import session
from cpfe_ray.cluster.choice import Demand, refuse_client, refuse_in_process, runs_in_process
from cpfe_ray.config import JobConfig
from cpfe_ray.data.discover.selection import choose_sources
from cpfe_ray.data.discover.sources import Listing, Source, TableObject
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.formats.files import text_equivalent_size
from cpfe_ray.data.read_settings import ReadSettings
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.data.validate.labels import LabelMatcher
from cpfe_ray.errors import InputError, first_line, quoted
from cpfe_ray.escapes import with_settings
from cpfe_ray.judge.evidence import Rules
from cpfe_ray.judge.gates import resolve_settings
from cpfe_ray.labelling.sheet import Sheet
from cpfe_ray.model import importing_nlp
from cpfe_ray.model.predictor import Predictor
from cpfe_ray.model.protocol import MOST_BYTES_PER_SECOND, Explainable, Model
from cpfe_ray.redaction import redact_values
from cpfe_ray.report.index import check_output
from cpfe_ray.runs.baseline.choice import choose_baseline, refuse_lost_heads
from cpfe_ray.runs.baseline.run import Baseline
from cpfe_ray.runs.manifest import History, history_in
from cpfe_ray.runs.provenance import PRECOMPUTED
from cpfe_ray.runs.stored import StoredRun
from cpfe_ray.steps.classes import (
    classes_of,
    heads_of,
    limits_of_head,
    output_of_head,
    outputs_of_classes,
)
from cpfe_ray.steps.read import SMALL_INPUT_BYTES, Inputs, stored_bytes
from cpfe_ray.steps.scoring.cached import Outputs, cache_folder
from cpfe_ray.steps.scoring.model_kinds import model_of, names_a_transformer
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


class _Shared(NamedTuple):
    """What the runs of all the heads have in common."""

    reference: str
    sources: Sequence[Source]
    listings: list[Listing | Failure]
    skipped: list[str]
    sheet: Sheet | None
    model: Model | None
    heads: list[str]
    history: History
    cache: Location


def make_plans(
    config: JobConfig,
    live: Any = None,
    frames: Mapping[str, TableObject] = {},
    baseline: StoredRun | Mapping[str, StoredRun] | None = None,
    sweep: Sweep = NO_SWEEP,
    command: str | None = None,
) -> dict[str | None, Plan]:
    """List the inputs and check the model, and return the plan of each head's run.

    Unless `head` is a list or `*`, there is one run, under the key None. `live`, `frames` and
    `baseline` are objects from Python, which take the place of the model, the suite's entries and
    the baseline that the configuration names. Bad input raises InputError.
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
    encoding = config.file_options.read.encoding
    sheet = Sheet.read(Location.parse(config.labels), encoding) if config.labels else None
    datasets = [source for source in sources if source.dataset]
    if datasets:
        refuse_in_process(config.cluster, f"platform {quoted(datasets[0].name)} is a dataset")
    skipped = [source.name for source in datasets if config.dry_run]
    to_list = [source for source in sources if source.name not in skipped]
    given = (config.model or config.suite.model or None) if live is None else live
    if (given is not None or datasets) and not config.dry_run:
        refuse_client(config.cluster, "a dataset" if datasets else "a model")
    with ThreadPoolExecutor(16) as pool:  # in object storage, each is a few round trips
        listings = list(pool.map(partial(_listing, written), to_list))
    if names_a_transformer(given) and _needs_ray_for_any_model(config, listings):
        session.connect(config.cluster, meanwhile=importing_nlp)  # each takes seconds
    model = model_of(given, config)
    heads = heads_of(config, model, listings)
    history = history_in(output)
    shared = _Shared(reference, sources, listings, skipped, sheet, model, heads, history, cache)
    if not (isinstance(config.chosen("head"), list) or config.chosen("head") == "*"):
        if isinstance(baseline, Mapping):
            raise InputError("baseline is a dict of reports, which needs head to be a list or '*'.")
        return {None: _plan(shared, config, baseline, sweep, command)}
    if config.to_label or sheet or config.fallback:
        raise InputError("to_label, labels and fallback take one head. Set head to its name.")
    if config.chosen("head") == "*" and config.baseline:
        refuse_lost_heads(config.baseline, heads, history)
    plans: dict[str | None, Plan] = {}
    for head in heads:
        own: dict[str, Any] = {"head": head, "name": f"{_name(config, model)}/{head}"}
        earlier = baseline.get(head) if isinstance(baseline, Mapping) else None
        if baseline and not earlier:
            raise InputError(f"baseline must be a dict with a report for the head {quoted(head)}.")
        own |= {"baseline": f"{config.baseline}/{head}"} if config.baseline else {}
        own_command = command and with_settings(command, own)
        own |= limits_of_head(config, head, heads)
        plans[head] = _plan(shared, config.changed(**own), earlier, sweep, own_command)
    return plans


def _needs_ray_for_any_model(config: JobConfig, listings: Sequence[Listing | Failure]) -> bool:
    """Return whether the input is large, and will go to Ray however fast the model is."""
    size = stored_bytes(listings)
    is_large = size > SMALL_INPUT_BYTES and not config.dry_run
    return is_large and not runs_in_process(config.cluster, size, size / MOST_BYTES_PER_SECOND)


def _name(config: JobConfig, model: Model | None) -> str:
    return config.name or (model.name if model else PRECOMPUTED)


def _plan(
    shared: _Shared,
    config: JobConfig,
    baseline: StoredRun | None,
    sweep: Sweep,
    command: str | None,
) -> Plan:
    reference, sources, listings, skipped, sheet, model, heads, history, cache = shared
    head, as_given = config.chosen("head"), config.file_options.as_given
    own_classes = classes_of(config, model, head, listings, reference)
    decision = _decision(config, own_classes, head, sources) if listings else Decision()
    classes = decision.with_new_class(own_classes)
    slices = list(dict.fromkeys(config.chosen("slices") or ()))
    outputs = _outputs(model, own_classes, decision, cache, config) if model else None
    settings, chosen = config.settings.changed(as_given=as_given, slices=slices or None), None
    if listings:
        own = config.changed(baseline=None) if sweep.is_baseline else config
        name, is_swept = _name(config, model), sweep.varies_platform
        chosen = choose_baseline(own, history, name, classes, baseline, command, is_swept)
        settings = settings.changed(baseline=chosen.name) if chosen else settings
        has_saliency = outputs.saliency_texts > 0 if outputs else None
        settings = resolve_settings(settings, classes, decision, has_saliency)
    reading = ReadSettings(
        classes,
        model is not None,
        slices,
        config.dry_run,
        config.weak_spots or config.examples > 0,
        head,
        bool(config.to_label or sheet),
        decision,
        [each for each in heads if each != head],
    )
    inputs = Inputs(
        listings,
        reference,
        reading,
        skipped,
        sheet,
        may_lack_labels=config.to_label > 0,
        needs_texts=config.examples > 0,
        missing=partial(chosen.missing, as_given=as_given) if chosen else lambda _: [],
    )
    failures = chosen.failures if chosen else ()
    rules = Rules(reference, classes, settings, config.gates is None, failures, len(heads) or 1)
    demand = _demand(listings, model, cache, config)
    # Later runs go by fail_on, so it must stay as it is.
    shown = redact_values(config.model_dump(mode="json")) | {"fail_on": config.fail_on}
    output = history.output
    return Plan(config, rules, inputs, model, outputs, chosen, demand, output, shown, command)


def _decision(
    config: JobConfig, classes: Sequence[str], head: str | None, sources: Sequence[Source]
) -> Decision:
    settings = config.changed(positive=config.chosen("positive"))
    thresholds = (source.threshold for source in sources)
    decision = Decision.of(classes, settings, bool(config.chosen("classes")), thresholds)
    if head and decision.positive != 1:
        raise InputError(f"head makes {quoted(head)} the positive class. Leave positive out.")
    return decision


def _listing(written: Sequence[Location], source: Source) -> Listing | Failure:
    try:
        return source.listing(written)
    except InputError as error:
        return Failure.of(source.name, source.origin, error)


def _outputs(
    model: Model, classes: list[str], decision: Decision, cache: Location, config: JobConfig
) -> Outputs:
    """Return where the model's outputs are cached, and how they map to its classes."""
    head = output_of_head(config, model, classes[1]) if config.chosen("head") else None
    order = outputs_of_classes(model, classes) if head is None else [head, head]
    for threshold in (None, *(each.threshold for each in config.suite.platforms.values())):
        decision.overridden(threshold).check(model.score_kind, len(classes))
    if isinstance(model, Predictor) and model.score_kind == "answers":
        label_map, order = config.file_options.label_map, sorted(order)
        reader = LabelMatcher(decision.with_new_class(classes), label_map)
        model.read_answers(reader, classes, label_map, decision.fallback is not None)
    explains = config.attribution.enabled and isinstance(model, Explainable)
    return Outputs(
        cache_folder(cache, model.revision, model.options),
        order,
        model.score_kind,
        config.attribution.max_texts if explains else 0,
        config.seed,
        is_reusable=bool(model.revision),
        head=head,
    )


def _demand(
    listings: Sequence[Listing | Failure], model: Model | None, cache: Location, config: JobConfig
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
    seconds = size / model.bytes_per_second(config.cluster.gpus_per_actor) if model else None
    # At 2,000 replicates, reading and resampling take about equally long.
    return Demand(seconds, size * (1 + config.n_boot / 2000) / 2, cache, needs)

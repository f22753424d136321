"""The job's steps that run on Ray, and what they hand to one another.

The modules that import Ray are imported only after `session.connect`.
"""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cpfe_ray.axes.compare import Evidence
from cpfe_ray.cluster import session
from cpfe_ray.cluster.platform_rows import TextFindings
from cpfe_ray.cluster.shard_scores import ModelOutputs
from cpfe_ray.config import JobConfig
from cpfe_ray.data.ingest import Failure, ingest
from cpfe_ray.data.staging import StagedPlatform
from cpfe_ray.errors import InputError
from cpfe_ray.notice import Notice
from cpfe_ray.oversights import oversights
from cpfe_ray.plan import Plan, sort_out
from cpfe_ray.report import terminal
from cpfe_ray.report.progress import Progress
from cpfe_ray.result import schema
from cpfe_ray.stats.summary import Summary
from cpfe_ray.storage.cache import ScoreCache
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.runs import new_run_id

_SMALL_INPUT_BYTES = 8 << 20  # read before Ray starts, so that a typo is reported at once


@contextmanager
def open_pipeline(config: JobConfig, plan: Plan) -> Iterator["Pipeline"]:
    """Staged shards hold users' texts, so they last only as long as the run."""
    if session.address(config.cluster):
        staging = plan.cache / "staging" / new_run_id()
    else:
        staging = Location.parse(tempfile.mkdtemp(prefix="cpfe_ray-staging-"))
    try:
        yield Pipeline(config, plan, staging)
    finally:
        with suppress(OSError):
            staging.delete()


class Pipeline:
    def __init__(self, config: JobConfig, plan: Plan, staging: Location) -> None:
        self.failures: list[Failure] = []
        self.warnings: list[Notice] = []
        self.stages: list[schema.Timing] = []
        self.model: schema.ModelUsed | None = None
        self._config, self._plan, self._staging = config, plan, staging
        self._platforms: list[StagedPlatform] = []
        self._outputs: ModelOutputs | None = None
        self._connected = False

    def ingest(self) -> None:
        rules, sources = self._plan.rules, dict(enumerate(self._plan.sources))
        here = self._read_by_driver()
        remote = {index: source for index, source in sources.items() if index not in here}
        if remote:
            self._connect()
        results = {}
        with self._stage("Ingest", "rows") as progress:
            progress.start(len(sources), "inputs")
            for index in here:
                results[index] = ingest(sources[index], rules, self._staging / str(index))
                progress.advance(_rows_read(results[index]), steps=1)
            if remote:
                from cpfe_ray.cluster.reading import ingest_on_workers

                cluster = self._config.cluster
                for index, staged in ingest_on_workers(remote, rules, self._staging, cluster):
                    results[index] = staged
                    progress.advance(_rows_read(staged), steps=1)
            self._keep([result for index in sources for result in results[index]])
        self.warnings += oversights(self._plan, self._platforms)
        self._connect()
        from cpfe_ray.cluster.summaries import too_large

        self._drop({p.name: why for p in self._platforms if (why := too_large(p, self._config))})

    def score(self) -> None:
        card, inference = self._plan.card, self._config.inference
        if card is None:
            return
        from cpfe_ray.cluster.scoring import score

        cache = ScoreCache.for_model(
            self._plan.cache,
            card.revision,
            card.max_length,
            inference.precision,
            card.trust_remote_code,
        )
        self._outputs = outputs = ModelOutputs(cache, self._plan.output_of_class)
        with self._stage("Score", "texts") as progress:
            result = score(
                self._platforms, outputs, card, inference, self._config.cluster, progress
            )
        if result.shards_reused:
            total = result.shards_scored + result.shards_reused
            terminal.say(f"Score: {result.shards_reused:,} of {total:,} shards came from the cache")
        self._drop(result.problems)
        self.model = schema.ModelUsed(
            name=card.name,
            revision=card.revision,
            max_length=card.max_length,
            precision=inference.precision,
            devices=sorted(result.devices),
            shards_scored=result.shards_scored,
            shards_reused=result.shards_reused,
        )
        if result.gpu_unused:
            message = "Ray assigned GPUs that torch cannot use, so the model ran on their CPUs."
            self.warnings.append(Notice(kind="gpu_unused", message=message))
        if inference.precision != "float32":
            message = (
                f"Texts were scored in {inference.precision}, which moves some models' scores far. "
                "Unless you deploy it so, confirm the result with inference.precision=float32."
            )
            self.warnings.append(Notice(kind="half_precision", message=message))

    def summarise(self) -> dict[str, Evidence]:
        from cpfe_ray.cluster.summaries import summarise_all

        with self._stage("Summarise", "replicates") as progress:
            results = summarise_all(self._platforms, self._outputs, self._config, progress)
        return {p.name: _evidence(p, *results[p.name]) for p in self._platforms}

    @contextmanager
    def _stage(self, name: str, unit: str) -> Iterator[Progress]:
        with Progress(name, unit) as progress:
            yield progress
        self.stages.append(progress.record())

    def _read_by_driver(self) -> list[int]:
        """Local inputs, when they are small or the workers are other machines."""
        local = {
            i: source for i, source in enumerate(self._plan.sources) if source.location.is_local
        }
        size = 0
        for source in local.values():
            with suppress(InputError):  # ingest reports it
                size += sum(file_size for _, file_size in source.files()[0])
        is_small = size <= _SMALL_INPUT_BYTES
        if session.address(self._config.cluster) and not is_small:
            self._connect()  # find out that the staging is unreachable before filling it
        return list(local) if is_small or session.address(self._config.cluster) else []

    def _connect(self) -> None:
        if self._connected:
            return
        cluster, card = self._config.cluster, self._plan.card
        with self._stage("Connect", "nodes"):
            session.connect(cluster)
            from cpfe_ray.cluster import resources

            resources.check_capacity(cluster, has_model=card is not None)
            if session.address(cluster):
                marker = self._staging / "reachable"
                marker.write(b"1")
                needs = {
                    marker: f"the cluster's workers cannot reach {self._plan.cache}. Set output "
                    "or cache to object storage, or a shared folder, that every node can use."
                }
                if card and card.is_folder:
                    needs[Location.parse(Path(card.source, "config.json"))] = (
                        f"the cluster's workers have no model folder {card.source}. Put it at that "
                        "path on every node, or give a Hugging Face id."
                    )
                resources.check_reachable(needs)
        self._connected = True

    def _keep(self, results: list[StagedPlatform | Failure]) -> None:
        self._platforms, failures = sort_out(self._plan, results)
        for failure in failures:
            terminal.show_error(f"{failure} The audit goes on without it.")
        self.failures += failures

    def _drop(self, problems: Mapping[str, str]) -> None:
        self._keep(
            [
                Failure(p.name, str(p.files[0][0]), problems[p.name]) if p.name in problems else p
                for p in self._platforms
            ]
        )


def _rows_read(results: list[StagedPlatform | Failure]) -> int:
    return sum(result.rows_read for result in results if isinstance(result, StagedPlatform))


def _evidence(platform: StagedPlatform, summary: Summary, texts: TextFindings) -> Evidence:
    intake = schema.Intake(
        files=[schema.InputFile(uri=str(file), bytes=size) for file, size in platform.files],
        rows_read=platform.rows_read,
        left_out=platform.left_out,
        label_classes=platform.label_classes,
        truncated=texts.truncated,
        shared_with_reference=texts.shared_with_reference,
    )
    warnings = [Notice(kind=kind, message=text) for kind, text in platform.warnings.items()]
    return Evidence(summary, platform.fingerprint, texts.tokens, intake, warnings)

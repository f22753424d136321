"""A run's platforms together: which are still in the audit, and what shows only across them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from cpfe_ray.data.discover.globs import canonical
from cpfe_ray.data.discover.sources import partition_name
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.formats.table import column_key
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.limits import MAX_PLATFORMS
from cpfe_ray.notice import NoPass, Notice

ONLY_REFERENCE = "there is only the reference. Add a platform to compare with it (platform=PATH)."


@dataclass(frozen=True)
class Roster:
    """The platforms that can still be evaluated, and the failures of the others."""

    platforms: list[PlatformRows]  # the reference first
    failures: list[Failure]

    @classmethod
    def of(cls, results: Sequence[PlatformRows | Failure], reference: str) -> "Roster":
        """Split results into failures and platforms, or refuse if too few are usable."""
        check_names([(result.name, result.place) for result in results])
        failures = [result for result in results if isinstance(result, Failure)]
        usable = [result for result in results if isinstance(result, PlatformRows)]
        usable.sort(key=lambda platform: platform.name != reference)
        if usable:
            failures = [_with_suite_advice(failure) for failure in failures]
        if len(usable) > 1 and usable[0].name == reference:
            return cls(usable, failures)
        if failures:
            raise InputError(*map(str, failures))
        if usable[0].name == reference:
            raise InputError(ONLY_REFERENCE)
        raise InputError(
            f"reference {quoted(reference)} is not one of the platforms "
            f"({listed(platform.name for platform in usable)}). Give one of those names or the "
            "path of one platform. A file with a platform column holds several: pass it as "
            "platform= and name the reference, or set columns.platform=false."
        )

    @property
    def labelled(self) -> list[PlatformRows]:
        """The platforms that are not monitored, the reference first."""
        return [each for each in self.platforms if not each.is_monitored(self.platforms[0].name)]

    def updated(self, platforms: Iterable[PlatformRows]) -> "Roster":
        """Return a roster with these platforms updated. Any that is now refused is a failure."""
        changed = {platform.name: platform for platform in platforms}
        roster = replace(self, platforms=[changed.get(p.name, p) for p in self.platforms])
        return roster.without(f for p in changed.values() if (f := p.refusal(p.notices)))

    def survives(self, failures: Iterable[Failure]) -> bool:
        """Return whether the reference and another platform would remain after these failures."""
        failed = {failure.name for failure in failures}
        reference, *others = (platform.name not in failed for platform in self.platforms)
        return reference and any(others)

    def without(self, failures: Iterable[Failure]) -> "Roster":
        """Return a roster with these failures, or refuse if too few platforms are left."""
        failed = {failure.name: failure for failure in failures}
        results = [failed.get(platform.name, platform) for platform in self.platforms]
        return Roster.of([*self.failures, *results], self.platforms[0].name)


def check_names(named: Sequence[tuple[str, object]]) -> None:
    """Raise InputError if (name, place) pairs show too many platforms, or two with one name."""
    if len(named) > MAX_PLATFORMS:
        raise InputError(
            f"{len(named):,} platforms, with the reference, is over the limit of {MAX_PLATFORMS:,} "
            "a run. Split them over several runs."
        )
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            places = listed((place for each, place in named if each == name), 4)
            raise InputError(
                f"{count} platforms are called {quoted(name)}: {places}. Rename a file, or name "
                "the platforms in a suite; see docs/reference/inputs.md."
            )


def _with_suite_advice(failure: Failure) -> Failure:
    """Return the failure, advising a suite if a setting for that file alone may fix it."""
    if not failure.is_about_format:
        return failure
    advice = "To set an option for this file alone, use a suite; see docs/reference/inputs.md."
    return replace(failure, problem=f"{failure.problem} {advice}", is_about_format=False)


def sharing_rows(platforms: Sequence[PlatformRows], reference: str) -> Iterator[PlatformRows]:
    """Yield each platform that shares rows or a file with the reference, with a doubt added."""
    reference_rows = next((platform for platform in platforms if platform.name == reference), None)
    if reference_rows is None:
        return
    files = {canonical(file.location) for file in reference_rows.listing.files}
    theirs = reference_rows.tally
    for other in (platform for platform in platforms if platform is not reference_rows):
        hint = ""
        if theirs.rows and other.tally.fingerprint == theirs.fingerprint:
            message = "Its rows are the reference's own, so no gap can show."
        elif not _are_apart(reference_rows, other) and any(
            canonical(file.location) in files for file in other.listing.files
        ):
            message = "It reads a file of the reference, so its gaps may look smaller."
            hint = " For one platform a file, use a pattern such as folder/*.csv."
        else:
            continue
        yield other.with_notices([shared_rows(message, hint)])


def shared_rows(evidence: str, hint: str = "") -> NoPass:
    """Return the doubt about a platform that has rows of the reference."""
    cause, fix = "it has rows of the reference", f"Give each side its own rows.{hint}"
    return NoPass(kind="shared_rows", message=evidence, cause=cause, fix=fix)


def _are_apart(a: PlatformRows, b: PlatformRows) -> bool:
    """Return whether two platforms take different sheets, or values of one platform column."""
    sheets = {a.source.options.read.sheet, b.source.options.read.sheet}
    by_value = _platform_column(a) == _platform_column(b) and len({a.value, b.value} - {""}) == 2
    return by_value or len(sheets - {None}) == 2


def _platform_column(platform: PlatformRows) -> str:
    return column_key(platform.source.options.columns.platform or "platform")


def unused_label_keys(platforms: Sequence[PlatformRows]) -> Iterator[Notice]:
    """Yield a warning about keys of label_map that match no row, as they may be misspelt."""
    keys = {spelling(key) for platform in platforms for key in platform.source.options.label_map}
    used = {key for platform in platforms for key in platform.tally.used_map_keys}
    if unused := sorted(keys - used - {"*"}):
        message = f"No row has these labels of label_map: {listed(unused)}. Check their spelling."
        yield Notice(kind="unused_label_map", message=message)


def refuse_unused_platform_column(platforms: Sequence[PlatformRows]) -> None:
    """Refuse a `columns.platform` that splits no file, as one platform could then hide another."""
    split = (p for p in platforms if p.value or partition_name(p.source.origin, p.source.options))
    expected = {*map(_platform_column, split), "platform"}
    unused = (p for p in platforms if _platform_column(p) not in expected)
    for column in sorted(p.source.options.columns.platform for p in unused):
        raise InputError(
            f"columns.platform is {quoted(column)}, but no file is split by such a column. Check "
            "its spelling, and that slices does not name it too."
        )

"""Tracks which platforms are still in the audit, and why the others are not."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from cpfe_ray.config import MAX_PLATFORMS
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.errors import InputError, listed, quoted

ONLY_REFERENCE = "there is only the reference. Add a platform to compare with it (platform=PATH)."


@dataclass(frozen=True)
class Roster:
    """The platforms that can still be evaluated, and the failures of the others."""

    platforms: list[PlatformRows]  # the reference first
    failures: list[Failure]

    @classmethod
    def of(cls, results: Sequence[PlatformRows | Failure], reference: str) -> "Roster":
        """Split results into usable platforms and failures.

        Raise InputError unless the reference and at least one other platform are usable.
        """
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
        """Return a roster in which these platforms replace those of the same names.

        Any of them that is refused for doubtful input moves to the failures.
        """
        changed = {platform.name: platform for platform in platforms}
        roster = replace(self, platforms=[changed.get(p.name, p) for p in self.platforms])
        return roster.without(f for p in changed.values() if (f := p.refusal(p.notices)))

    def survives(self, failures: Iterable[Failure]) -> bool:
        """Return whether the reference and another platform would remain after these failures."""
        failed = {failure.name for failure in failures}
        reference, *others = (platform.name not in failed for platform in self.platforms)
        return reference and any(others)

    def without(self, failures: Iterable[Failure]) -> "Roster":
        """Return a roster with these failures in place of their platforms.

        Raise InputError unless the reference and at least one other platform remain.
        """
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
                "the platforms in a suite; see docs/inputs.md."
            )


def _with_suite_advice(failure: Failure) -> Failure:
    """Return the failure, with advice to use a suite if a `read` or `columns` setting may fix it.

    A suite can change such a setting for one file without affecting the others.
    """
    if not failure.is_about_format:
        return failure
    advice = "To set an option for this file alone, use a suite; see docs/inputs.md."
    return replace(failure, problem=f"{failure.problem} {advice}", is_about_format=False)

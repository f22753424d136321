"""Checks a command line for mistakes that Hydra would miss, and rewords Hydra's own errors."""

import re
import shlex
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode

from cpfe_ray.config import CONF, TRACK_IF_SET, JobConfig, Section, Subject, unknown_key
from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.escapes import hydra_quoted
from cpfe_ray.redaction import redact

_AS_A_LIST = "Give several platforms as one list: 'platform=[b.csv,c.csv]'."


def refuse_shadowed_files(hydra_config: Any) -> None:
    """Refuse a suite or cluster file with a bundled one's name, as Hydra would use that one."""
    folders = _users_folders(hydra_config)
    for group in ("suite", "cluster"):
        name = f"{group}/{hydra_config.runtime.choices.get(group)}.yaml"
        for folder in folders:
            if (CONF / name).exists() and (folder / name).exists() and not folder.samefile(CONF):
                raise InputError(f"{folder / name} has the name of a bundled {group}. Rename it.")


def command_again(hydra_config: Any) -> str:
    """Return the command for this one run, without `to_label` and without any credentials."""
    flags = (word for each in _users_folders(hydra_config) for word in ("--config-dir", str(each)))
    settings = (each for each in hydra_config.overrides.task if not each.startswith("to_label="))
    return shlex.join(map(redact, ["cpfe-ray", *flags, *settings]))


def _users_folders(hydra_config: Any) -> list[Path]:
    sources = hydra_config.runtime.config_sources
    return [Path(each.path) for each in sources if each.provider == "command-line"]


def refuse_other_launchers(hydra_config: Any) -> None:
    """Refuse a sweep whose launcher uses other processes, as their exit codes would be lost."""
    is_sweep = hydra_config.mode == RunMode.MULTIRUN
    if is_sweep and not hydra_config.launcher._target_.endswith(".BasicLauncher"):
        raise InputError(
            "a sweep needs Hydra's basic launcher: under any other, a run that fails would leave "
            "the exit code at 0. Leave hydra/launcher out; each run is parallel by itself."
        )


def is_swept(key: str, arguments: Sequence[str]) -> bool:
    parser = OverridesParser.create()
    matching = (each for each in arguments if re.match(rf"\+*{re.escape(key)}=", each))
    return any(parser.parse_override(each).is_sweep_override() for each in matching)


def swept_values(hydra_config: Any, arguments: Sequence[str]) -> str:
    """Return this run's values of the settings that a sweep varies, apart from `platform`."""
    overrides = {each: each.partition("=")[0].lstrip("+") for each in hydra_config.overrides.task}
    swept = (e for e, key in overrides.items() if key != "platform" and is_swept(key, arguments))
    return redact(" ".join(swept))


def check_syntax(arguments: list[str]) -> None:
    """Refuse, with the fix, an argument that Hydra cannot parse or would silently drop."""
    if sum(argument.startswith("platform=") for argument in set(arguments)) > 1:
        raise InputError(f"platform is given twice, and only the last would count. {_AS_A_LIST}")
    parser = OverridesParser.create()
    for previous, argument in pairwise(["", *arguments]):
        key, equals, value = argument.partition("=")
        if key.startswith("--") and key[2:] in JobConfig.model_fields:
            raise InputError(f"{key} is not a flag. Write settings as key=value: {key[2:]}=...")
        if not (equals or key.startswith(("-", "~")) or previous.startswith("-")):
            raise InputError(f"{quoted(argument, 200)} is not a key=value setting. {_AS_A_LIST}")
        if not equals or not re.fullmatch(r"\+*[\w.]+", key):
            continue
        try:
            parser.parse_override(argument)
        except HydraException:
            if value.startswith("{"):
                raise InputError(
                    f"Hydra cannot read {key}. Write it in one pair of quotes, as in "
                    "'label_map={neg:negative,*:null}'. A key that needs quotes goes in a "
                    "suite, or for a limit by class is the class's index."
                ) from None
            if value.startswith("[") and "]" not in value:
                raise InputError(
                    f"the list in {key} is not closed. If it has a space, put the whole list in "
                    "quotes, as in 'platform=[b.csv, c.csv]'."
                ) from None
            shown = f"{key}={_each_quoted(value)}"
            for_shell = shlex.quote(shown) if re.search(r'["$`\\!]', shown) else f'"{shown}"'
            raise InputError(f"Hydra needs quotes around this value. Write {for_shell}.") from None


def _each_quoted(value: str) -> str:
    """Return a value, or each item of a list, in the quotes that Hydra's grammar needs."""
    if value.startswith("[") and value.endswith("]"):
        return f"[{','.join(_each_quoted(item.strip()) for item in value[1:-1].split(','))}]"
    return hydra_quoted(value)


def explain_config_error(error: Exception) -> str:
    """Return a message for the user, with a fix if possible, for an error in composing settings."""
    text = str(error)
    if key := re.match(r"Could not override '([^']+)'\.\s+To append", text):
        if (section := key[1].partition(".")[0]) in ("recall_min", "precision_min"):
            return f"give {section} whole, as in '{section}={{positive:0.8}}'."
        if scores := re.match(r"columns\.(prob|logit)(?=\.)", key[1]):
            return f"give {scores[0]} whole, as in '{scores[0]}={{calm:p0,angry:p1}}'."
        if key[1].startswith("label_map."):
            return "give label_map whole, as in 'label_map={neg:negative,spam:null}'."
        return unknown_key(key[1])
    if missing := re.search(r"Could not find '(\w+)/([^']+)'", text):
        group, name = missing.groups()
        bundled = listed(sorted(path.stem for path in (CONF / group).glob("*.yaml")))
        return (
            f'there is no {group} "{name}". Bundled: {bundled}. For your own, pass '
            f"--config-dir DIR {group}={Path(name).stem}, where DIR holds "
            f"{group}/{Path(name).stem}.yaml."
        )
    return " ".join(text.partition("Config search path")[0].split()) or first_line(error)


def baseline_sweep_override(arguments: Sequence[str]) -> str | None:
    """Return any `model=a,b` or `name=a,b` argument that has the baseline, which must be first."""
    parser, pattern = OverridesParser.create(), re.compile(r"(model|name|baseline)=")
    overrides = {key[1]: parser.parse_override(a) for a in arguments if (key := pattern.match(a))}
    swept, baseline = overrides.get("name") or overrides.get("model"), overrides.get("baseline")
    if not (swept and baseline and swept.is_choice_sweep()):
        return None
    names = [str(getattr(each, "text", each)) for each in swept.sweep_iterator()]
    if (name := str(baseline.value())) in names[1:]:
        raise InputError(
            f"baseline {quoted(name, 200)} must come first in {swept.key_or_group}=, so that the "
            "others can be compared with it."
        )
    return swept.input_line if name == names[0] else None


def with_override_last(arguments: Sequence[str], override: str) -> list[str]:
    """Return the arguments with `override` moved to just after the last other key=value."""
    others = [each for each in arguments if each != override]
    last = max(at for at, each in enumerate(others) if "=" in each and not each.startswith("-"))
    return [*others[: last + 1], override, *others[last + 1 :]]


def command_line_defaults() -> dict[str, Any]:
    """Return every key that the command line accepts, with its default, for Hydra to override.

    A key is null, which means unset, if its default must not hide a suite's value, or must not
    look as if the user had set it.
    """
    defaults = JobConfig().model_dump(mode="json", exclude={"suite"})
    for name, field in JobConfig.model_fields.items():
        if name in Subject.model_fields or TRACK_IF_SET in field.metadata:
            is_section = isinstance(field.default, Section)
            defaults[name] = dict.fromkeys(defaults[name]) if is_section else None
    return dict.fromkeys(["reference", "platform", "model"]) | defaults  # --help shows these first

"""The command line: `python -m cpfe_ray.run key=value ...`."""

import gc
import os
import re
import shlex
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cpfe_ray.errors import ExitCode, InputError, JobError, first_line, listed, quoted
from cpfe_ray.garbage import rarely_collected
from cpfe_ray.scratch import scratch

_PACKAGE = Path(__file__).resolve().parent
_CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_WORST_FIRST = (
    ExitCode.BROKE,
    ExitCode.BAD_INPUT,
    ExitCode.INCOMPLETE,
    ExitCode.GATED,
    ExitCode.OK,
)
_DEBUG = "CPFE_RAY_DEBUG"
_AS_A_LIST = "Give several platforms as one list: 'platform=[b.csv,c.csv]'."

OmegaConf.register_new_resolver("cpfe_ray_demo", lambda: str(_PACKAGE / "demo"), replace=True)


@rarely_collected()
def main() -> int:
    codes: list[ExitCode] = []

    @hydra.main(version_base="1.3", config_path=str(_CONF), config_name="config")
    def run_once(composed: DictConfig) -> None:
        try:
            codes.append(_run(composed))
        except Exception as error:  # the other runs of a sweep go on
            codes.append(_explain(error))

    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise, where it would print and exit
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A sweep writes its overrides, which may hold credentials, to a file that nobody needs.
    with scratch() as folder:
        OmegaConf.register_new_resolver("cpfe_ray_scratch", lambda: str(folder), replace=True)
        try:
            _check_arguments(sys.argv[1:])
            run_once()
        except KeyboardInterrupt:
            print("Interrupted. Finished model work is kept for the next run.", file=sys.stderr)
            return ExitCode.INTERRUPTED
        except Exception as error:
            return _explain(InputError(_config_problem(error)))
        finally:
            if session := sys.modules.get("cpfe_ray.cluster.session"):
                session.disconnect()
    return min(codes, key=_WORST_FIRST.index, default=ExitCode.OK)


def _run(composed: DictConfig) -> ExitCode:
    from cpfe_ray import job  # here, so that --help needs none of it
    from cpfe_ray.config import JobConfig, without_unset
    from cpfe_ray.redaction import redact
    from cpfe_ray.report import terminal

    run = HydraConfig.get()
    redact(" ".join(sys.argv))  # learns the credentials in URIs, in case a library echoes one
    if run.mode == RunMode.MULTIRUN:
        terminal.say(f"Sweep run {run.job.num + 1}: {' '.join(run.overrides.task)}", "bold")
        if run.job.num == 1:
            terminal.say(
                "Each run of a sweep is its own Bonferroni family. To correct over several "
                "platforms together, give them as one list: 'platform=[a,b]'."
            )
    _refuse_shadowed_files(run)
    try:
        values: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(_config_problem(error)) from None
    chose_suite = any(re.match(r"\+*suite=", override) for override in run.overrides.task)
    if run.runtime.choices.get("suite") == "demo" and not chose_suite and _brings_data(values):
        del values["suite"]
    with terminal.heartbeat():
        return job.run(JobConfig.checked(without_unset(values)))


def _brings_data(values: dict[str, Any]) -> bool:
    from cpfe_ray.data.sources import looks_like_path

    platform = values["platform"]
    entries = [values["reference"], *(platform if isinstance(platform, list) else [platform])]
    return any(looks_like_path(str(entry)) for entry in entries if entry is not None)


def _refuse_shadowed_files(run: Any) -> None:
    """Hydra would silently prefer a bundled file to the user's own of the same name."""
    folders = [Path(s.path) for s in run.runtime.config_sources if s.provider == "command-line"]
    for group in ("suite", "cluster"):
        name = f"{group}/{run.runtime.choices.get(group)}.yaml"
        for folder in folders:
            if (_CONF / name).exists() and (folder / name).exists() and not folder.samefile(_CONF):
                raise InputError(f"{folder / name} has the name of a bundled {group}. Rename it.")


def _check_arguments(arguments: list[str]) -> None:
    if sum(argument.startswith("platform=") for argument in set(arguments)) > 1:
        raise InputError(f"platform is given twice, and only the last would count. {_AS_A_LIST}")
    parser = OverridesParser.create()
    for argument in arguments:
        key, equals, value = argument.partition("=")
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
            shown = f"{key}={_hydra_quoted(value)}"
            for_shell = shlex.quote(shown) if re.search(r'["$`\\!]', shown) else f'"{shown}"'
            raise InputError(f"Hydra needs quotes around this value. Write {for_shell}.") from None


def _hydra_quoted(value: str) -> str:
    if value.startswith("[") and value.endswith("]"):
        return f"[{','.join(_hydra_quoted(item.strip()) for item in value[1:-1].split(','))}]"
    return "'" + value.replace("'", "\\'") + "'"


def _config_problem(error: Exception) -> str:
    from cpfe_ray.config import unknown_key

    text = str(error)
    if key := re.match(r"Could not override '([^']+)'\.\s+To append", text):
        if (section := key[1].partition(".")[0]) in ("recall_min", "precision_min"):
            return f"give {section} whole, as in '{section}={{positive:0.8}}'."
        if key[1].startswith("label_map."):
            return "give label_map whole, as in 'label_map={neg:negative,spam:null}'."
        return unknown_key(key[1])
    if stray := re.match(r"Error parsing override '([^=\n]*)'\n", text):
        return f"{quoted(stray[1], 200)} is not a key=value setting. {_AS_A_LIST}"
    if missing := re.search(r"Could not find '(\w+)/([^']+)'", text):
        group, name = missing.groups()
        bundled = listed(sorted(path.stem for path in (_CONF / group).glob("*.yaml")))
        return (
            f'there is no {group} "{name}". Bundled: {bundled}. For your own, pass '
            f"--config-dir DIR {group}={Path(name).stem}, where DIR holds "
            f"{group}/{Path(name).stem}.yaml."
        )
    return " ".join(text.partition("Config search path")[0].split()) or first_line(error)


def _explain(error: Exception) -> ExitCode:
    from cpfe_ray.report import terminal

    if os.environ.get(_DEBUG):
        for line in "".join(traceback.format_exception(error)).splitlines():
            terminal.say(line)
    if isinstance(error, InputError):
        for problem in error.args:
            terminal.show_error(str(problem))
        return ExitCode.BAD_INPUT
    if isinstance(error, JobError):
        terminal.show_error(str(error))
    elif isinstance(error, OSError) and error.filename:
        notes = getattr(error, "__notes__", ["Earlier runs are unharmed."])
        terminal.show_error(f"storage failed at {first_line(error)}. {' '.join(notes)}")
    else:
        cause = f"{type(error).__name__}: {first_line(error)}"
        terminal.show_error(f"the job broke: {cause} ({_DEBUG}=1 shows where).")
    return ExitCode.BROKE


if __name__ == "__main__":
    exit_code = main()
    gc.freeze()  # spares a last search through every imported module
    sys.exit(exit_code)

"""The command line: `cpfe-ray key=value ...`, or equally `python -m cpfe_ray.run`."""

import gc
import os
import re
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cpfe_ray import __version__, arguments
from cpfe_ray.config import CONF, PACKAGE, JobConfig, command_line_defaults, without_unset
from cpfe_ray.errors import ExitCode, InputError, JobError, first_line
from cpfe_ray.garbage import rarely_collected
from cpfe_ray.storage.scratch import scratch

_WORST_FIRST = (
    ExitCode.BROKE,
    ExitCode.BAD_INPUT,
    ExitCode.INCOMPLETE,
    ExitCode.GATED,
    ExitCode.OK,
)
_DEBUG = "CPFE_RAY_DEBUG"

ConfigStore.instance().store("cpfe_ray_settings", command_line_defaults())
OmegaConf.register_new_resolver("cpfe_ray_demo", lambda: str(PACKAGE / "demo"), replace=True)


def command() -> NoReturn:
    """Run the command as a program, and exit with its code."""
    # `python -m` finds the user's modules in the working directory, and so must `cpfe-ray`.
    # Ray does the same for its workers.
    if not sys.flags.safe_path:
        sys.path.insert(0, str(Path.cwd()))
    exit_code = main()
    gc.freeze()  # saves a last, slow garbage collection over every imported module
    sys.exit(exit_code)


@rarely_collected()
def main() -> int:
    """Do the run or the sweep that `sys.argv` describes, and return the worst exit code."""
    if "--version" in sys.argv[1:]:  # Hydra would print its own
        print(f"cpfe-ray {__version__}")
        return ExitCode.OK
    codes: list[ExitCode] = []
    swept: str | None = None

    @hydra.main(version_base="1.3", config_path=str(CONF), config_name="config")
    def run_once(composed: DictConfig) -> None:
        arguments.refuse_other_launchers(HydraConfig.get())
        try:
            codes.append(_run(composed, swept is not None))
        except Exception as error:  # the other runs of a sweep go on
            codes.append(_explain(error))

    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise, where it would print and exit
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A sweep writes its overrides, which may hold credentials, to a file that nobody needs.
    with scratch() as folder:
        OmegaConf.register_new_resolver("cpfe_ray_scratch", lambda: str(folder), replace=True)
        try:
            arguments.check(sys.argv[1:])
            swept = arguments.sweep_with_baseline(sys.argv[1:])
            if swept:  # each baseline then runs just before its rivals
                sys.argv[1:] = arguments.varied_fastest(sys.argv[1:], swept)
            run_once()
        except KeyboardInterrupt:
            print("Interrupted. Finished model work is kept for the next run.", file=sys.stderr)
            return ExitCode.INTERRUPTED
        except Exception as error:
            return _explain(InputError(arguments.config_problem(error)))
        finally:
            if session := sys.modules.get("cpfe_ray.cluster.session"):
                session.disconnect()
    return min(codes, key=_WORST_FIRST.index, default=ExitCode.OK)


def _run(composed: DictConfig, sweeps_baseline: bool) -> ExitCode:
    from cpfe_ray import job  # here, so that --help needs none of it
    from cpfe_ray.redaction import redact
    from cpfe_ray.report.console import terminal
    from cpfe_ray.steps.plan import Sweep

    run = HydraConfig.get()
    redact(" ".join(sys.argv))  # learns the credentials in URIs, in case a library echoes one
    if run.mode == RunMode.MULTIRUN:
        terminal.say(f"Sweep run {run.job.num + 1}: {' '.join(run.overrides.task)}", "bold")
        if run.job.num == 1:
            terminal.say(
                "Each run of a sweep is its own Bonferroni family. To correct over several "
                "platforms together, give them as one list: 'platform=[a,b]'."
            )
    arguments.refuse_shadowed_files(run)
    try:
        values: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(arguments.config_problem(error)) from None
    chose_suite = any(re.match(r"\+*suite=", override) for override in run.overrides.task)
    if run.runtime.choices.get("suite") == "demo" and not chose_suite and _brings_data(values):
        del values["suite"]
    config = JobConfig.checked(without_unset(values))
    is_baseline = (config.name or config.model) == config.baseline
    leads_sweep = sweeps_baseline and (is_baseline or config.dry_run)  # a dry one stores no run
    sweep = Sweep(leads_sweep, arguments.is_swept("platform", sys.argv[1:]))
    with terminal.heartbeat():
        return job.run(config, sweep=sweep)


def _brings_data(values: dict[str, Any]) -> bool:
    from cpfe_ray.data.discover.sources import looks_like_path

    platform = values["platform"]
    entries = [values["reference"], *(platform if isinstance(platform, list) else [platform])]
    return any(looks_like_path(str(entry)) for entry in entries if entry is not None)


def _explain(error: Exception) -> ExitCode:
    from cpfe_ray.report.console import terminal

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
    command()

"""The command line: `cpfe-ray key=value ...`, or equally `python -m cpfe_ray.run`."""

import gc
import os
import re
import signal
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cpfe_ray import __version__, arguments
from cpfe_ray.arguments import command_line_defaults
from cpfe_ray.config import CONF, PACKAGE, JobConfig, without_unset
from cpfe_ray.errors import ExitCode, InputError, JobError, first_line, worst
from cpfe_ray.garbage import rarely_collected
from cpfe_ray.storage.scratch import scratch

if TYPE_CHECKING:
    from cpfe_ray.report.overview import Finished

_DEBUG_VARIABLE = "CPFE_RAY_DEBUG"

ConfigStore.instance().store("cpfe_ray_settings", command_line_defaults())
OmegaConf.register_new_resolver("cpfe_ray_demo", lambda: str(PACKAGE / "demo"), replace=True)


def command() -> NoReturn:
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
    rows: list[tuple[str, list[Finished]]] = []  # the runs of each of a sweep's settings
    baseline_sweep: str | None = None

    @hydra.main(version_base="1.3", config_path=str(CONF), config_name="config")
    def run_once(composed: DictConfig) -> None:
        arguments.refuse_other_launchers(HydraConfig.get())
        rows.append((arguments.swept_values(HydraConfig.get(), sys.argv[1:]), []))
        try:
            codes.append(_run(composed, baseline_sweep is not None, rows[-1][1]))
        except Exception as error:  # the other runs of a sweep go on
            codes.append(_report_error(error))

    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise, where it would print and exit
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Hydra writes a sweep's overrides, which may hold credentials, so it gets a temporary folder.
    with scratch() as folder:
        OmegaConf.register_new_resolver("cpfe_ray_scratch", lambda: str(folder), replace=True)
        try:
            arguments.check_syntax(sys.argv[1:])
            baseline_sweep = arguments.baseline_sweep_override(sys.argv[1:])
            if baseline_sweep:
                # Hydra varies the last override fastest. With the models last, each baseline runs
                # just before the models that are compared with it on the same data.
                sys.argv[1:] = arguments.with_override_last(sys.argv[1:], baseline_sweep)
            run_once()
        except KeyboardInterrupt:
            print("Interrupted. Any cached scores are kept for the next run.", file=sys.stderr)
            return ExitCode.INTERRUPTED
        except Exception as error:
            return _report_error(InputError(arguments.explain_config_error(error)))
        finally:
            if session := sys.modules.get("cpfe_ray.cluster.session"):
                session.disconnect()
    if any(run.summary and (run.name or rows[1:]) for _, runs in rows for run in runs):
        from cpfe_ray.report.terminal import show_overview

        show_overview(rows)
    return worst(codes)


def _run(composed: DictConfig, sweeps_baseline: bool, finished: list["Finished"]) -> ExitCode:
    """Validate the settings that Hydra composed, run the job once, and return its exit code."""
    from cpfe_ray import console, job  # only now, so that --help stays quick
    from cpfe_ray.redaction import redact
    from cpfe_ray.steps.plan import Sweep

    hydra_config = HydraConfig.get()
    redact(" ".join(sys.argv))  # learns the credentials in URIs, in case a library echoes one
    if hydra_config.mode == RunMode.MULTIRUN:
        overrides = " ".join(hydra_config.overrides.task)
        console.say(f"Sweep run {hydra_config.job.num + 1}: {overrides}", "bold")
        if hydra_config.job.num == 1:
            console.say(
                "Each run of a sweep is its own Bonferroni family. To correct over several "
                "platforms together, give them as one list: 'platform=[a,b]'."
            )
    arguments.refuse_shadowed_files(hydra_config)
    try:
        values: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(arguments.explain_config_error(error)) from None
    chose_suite = any(re.match(r"\+*suite=", each) for each in hydra_config.overrides.task)
    is_default_demo = hydra_config.runtime.choices.get("suite") == "demo" and not chose_suite
    if is_default_demo and _names_own_data(values):
        del values["suite"]
    config = JobConfig.checked(without_unset(values))
    is_baseline = (config.name or config.model) == config.baseline
    # A dry run stores no baseline for the sweep's later runs, so none of them is compared.
    is_uncompared = sweeps_baseline and (is_baseline or config.dry_run)
    sweep = Sweep(is_uncompared, arguments.is_swept("platform", sys.argv[1:]))
    again = arguments.command_again(hydra_config)
    with console.heartbeat():
        return job.run(config, sweep=sweep, command=again, finished=finished)


def _names_own_data(values: dict[str, Any]) -> bool:
    """Return whether `reference` or any `platform` is a path, and not the name of a platform."""
    from cpfe_ray.data.discover.sources import looks_like_path

    platform = values["platform"]
    entries = [values["reference"], *(platform if isinstance(platform, list) else [platform])]
    return any(looks_like_path(str(entry)) for entry in entries if entry is not None)


def _report_error(error: Exception) -> ExitCode:
    from cpfe_ray import console

    if os.environ.get(_DEBUG_VARIABLE):
        for line in "".join(traceback.format_exception(error)).splitlines():
            console.say(line)
    if isinstance(error, InputError):
        for problem in error.args:
            console.show_error(str(problem))
        return ExitCode.BAD_INPUT
    if isinstance(error, JobError):
        console.show_error(str(error))
    elif isinstance(error, OSError) and error.filename:
        notes = getattr(error, "__notes__", ["Earlier runs are unharmed."])
        console.show_error(f"storage failed at {first_line(error)}. {' '.join(notes)}")
    else:
        cause = f"{type(error).__name__}: {first_line(error)}"
        console.show_error(f"the job broke: {cause} ({_DEBUG_VARIABLE}=1 shows where).")
    return ExitCode.BROKE


if __name__ == "__main__":
    command()

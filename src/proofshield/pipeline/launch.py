"""`proofshield run`: Snakemake on the built-in Snakefile, with a console of its own."""

import argparse
import gc
import io
import re
from contextlib import chdir, redirect_stderr
from pathlib import Path

from snakemake.cli import args_to_api, parse_args

from proofshield.errors import ProofshieldError
from proofshield.pipeline.config_layers import load_config
from proofshield.pipeline.console import Console
from proofshield.pipeline.location import ROOT
from proofshield.pipeline.plan import plan_steps
from proofshield.pipeline.session import IMAGE, LOGGER, exit_on_mistake, uses_apptainer
from proofshield.pipeline.steps import Step
from proofshield.pipeline.summary import print_changes, summarise
from proofshield.pipeline.survey import Survey

_HELP = """\
Proves, shields, trains and plots, into ./results. Only what has changed is run again. The configuration is a
built-in preset, then ./config.yaml if there is one, then each --configfile, then --config. All arguments go to
Snakemake: see `snakemake --help`."""

_UNREACHED_RATE = 100
"""Jobs a second. It is Snakemake's default limit, and more than the workflow ever starts."""


def launch(arguments: list[str]) -> int:
    options = _own_parser().parse_known_args(arguments)[0]
    parser, given = _parse_as_snakemake(arguments)
    if given.no_hooks or given.touch or given.executor == "touch":
        raise ProofshieldError("--touch and --no-hooks would go around the store, which alone says what is current")
    # Given twice, Snakemake would keep only the last of each.
    given.config = options.config or given.config or []
    given.configfile = [Path(path).absolute() for path in options.configfile or given.configfile or []]
    # Under a limit on this rate, Snakemake looks over all waiting jobs once a second for each job that has finished.
    if given.max_jobs_per_timespan.max_jobs >= _UNREACHED_RATE * given.max_jobs_per_timespan.timespan:
        given.max_jobs_per_timespan = None
    directory = Path(given.directory or "").absolute()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ProofshieldError(f"cannot work in {directory}: {error.strerror}") from error

    image = IMAGE if given.use_apptainer or uses_apptainer(given.software_deployment_method) else None
    # Snakemake reads the files too, and answers some faults in them with a traceback.
    with chdir(directory), exit_on_mistake(leave_results=given.dryrun):
        config = load_config(given.configfile, given.config)
        steps = plan_steps(config, image)
        _check_targets(given.targets, steps)
    if given.dryrun:
        gc.disable()  # With thousands of jobs, collecting is slow and frees next to nothing.
        succeeded = args_to_api(given, parser)
        with chdir(directory):
            print_changes(Survey(steps))
        gc.freeze()  # Python would still collect when it exits.
        return 0 if succeeded else 1

    shows_snakemake = given.verbose or given.printshellcmds or given.debug_dag or given.logger
    with Console(steps, directory, beside_snakemake=bool(shows_snakemake), quiet=given.quiet is not None) as console:
        console.register(LOGGER)
        given.logger = [*given.logger, LOGGER]
        succeeded = args_to_api(given, parser)
    if console.was_interrupted:
        print("Stopped. The same command goes on from the last checkpoints.")
        return 130
    if not console.has_run:
        return 0 if succeeded else 1
    with chdir(directory):
        survey = Survey(plan_steps(config, image))
        summarise(survey, console.done, console.failures, Path(given.directory or ""))
    return 0 if succeeded and not survey.alarms else 1


def _parse_as_snakemake(arguments: list[str]) -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    """Without its remark on the profile, and without the pages of usage that come before an error."""
    remarks = io.StringIO()
    try:
        with redirect_stderr(remarks):
            parser, given = parse_args(["--snakefile", str(ROOT / "Snakefile"), *arguments])
    except SystemExit as stop:
        if not stop.code:
            raise
        raise ProofshieldError(re.split("[Ee]rror: ", remarks.getvalue().strip())[-1]) from None
    except Exception as error:
        raise ProofshieldError(f"Snakemake cannot use these arguments: {error}") from error
    return parser, given


def _check_targets(targets: list[str], steps: dict[str, Step]) -> None:
    outputs = {path for step in steps.values() for path in step.outputs}
    for target in map(Path, targets):
        if target.parts[:1] == ("results",) and target.suffix != ".log" and str(target) not in outputs:
            raise ProofshieldError(f"no job of this configuration has {target} as its output")


def _own_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="proofshield run", description=_HELP, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="+", action="extend", metavar="FILE", help="in YAML")
    parser.add_argument("--config", "-C", nargs="*", action="extend", metavar="KEY=VALUE", help="such as preset=full")
    parser.add_argument("--directory", "-d", help="work there instead of here")
    parser.add_argument("--dry-run", action="store_true", help="list what would run")
    parser.add_argument("--verbose", action="store_true", help="show Snakemake's own output")
    return parser

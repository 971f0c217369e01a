"""`proofshield run`: Snakemake on the built-in Snakefile."""

import argparse
import os
import sys
from pathlib import Path
from typing import NoReturn

from proofshield.pipeline.layers import load_config
from proofshield.pipeline.location import ROOT

_HELP = """\
Proves, shields, trains and plots, into ./results. Only what has changed is run again. The configuration is a
built-in preset, then ./config.yaml if there is one, then each --configfile, then --config. All other arguments go to
Snakemake: see `snakemake --help`."""


def launch(arguments: list[str]) -> NoReturn:
    parser = argparse.ArgumentParser(prog="proofshield run", description=_HELP, allow_abbrev=False)
    parser.add_argument(
        "--configfile", "--configfiles", nargs="+", action="extend", type=Path, default=[], metavar="FILE"
    )
    parser.add_argument(
        "--config", "-C", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="such as preset=full"
    )
    parser.add_argument("--directory", "-d", type=Path, default=Path(), help="work there instead of here")
    options, rest = parser.parse_known_args(arguments)
    files = [path.absolute() for path in options.configfile]

    try:
        options.directory.mkdir(parents=True, exist_ok=True)
        os.chdir(options.directory)
    except OSError as error:
        parser.error(f"cannot work in {options.directory}: {error.strerror}")
    # Snakemake reads the files too, and answers some faults in them with a traceback.
    load_config(files, options.config)

    command = [sys.executable, "-P", "-m", "snakemake"]
    # Given twice, Snakemake would keep only the last of these options.
    command += ["--configfile", *map(str, files)] if files else []
    command += ["--config", *options.config] if options.config else []
    os.execv(sys.executable, [*command, "--snakefile", str(ROOT / "Snakefile"), *rest])

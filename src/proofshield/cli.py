"""The `proofshield` command. Each subcommand imports what it needs when it runs, so that the others start quickly."""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from proofshield.errors import ProofshieldError
from proofshield.streams import outlasting_reader


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        sys.stdout, sys.stderr = outlasting_reader(sys.stdout), outlasting_reader(sys.stderr)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if arguments[:1] == ["run"]:
            from proofshield.pipeline.launch import launch

            return launch(arguments[1:])
        options = _parser().parse_args(arguments)
        return {"check": _check, "clean": _clean, "explain": _explain, "init": _init}[options.command](options)
    except (ProofshieldError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _check(options: argparse.Namespace) -> int:
    from proofshield.verify.command import run_check

    judge = {"jar": options.jar, "image": options.image, "keep": options.keep}
    return run_check(options.files, options.entry, options.backend, options.timeout, options.json, **judge)


def _clean(options: argparse.Namespace) -> int:
    from proofshield.pipeline.clean import clean

    print(clean(options.dry_run))
    return 0


def _explain(options: argparse.Namespace) -> int:
    from proofshield.shield.derive.contract import Roles
    from proofshield.shield.explanation import run_explain

    roles = Roles.of(options.actions, options.for_each, options.fallback, options.hidden)
    return run_explain(options.file, options.entry, roles, options.timeout, options.json)


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _init(options: argparse.Namespace) -> int:
    from proofshield.starter import create_project

    create_project(options.directory, options.method)
    print(f"Made a project in {options.directory}. Go there and type: proofshield run")
    return 0


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not {text!r}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="proofshield", description="Reinforcement learning that does not crash while it learns."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="prove, train and plot the project in this directory, into results/")

    check = commands.add_parser(
        "check",
        help="prove the entries of KeYmaera X archives",
        epilog="Exit code: 0 if every entry is proved, 1 if not, 2 for unreadable input or a missing back end.",
    )
    check.add_argument("files", metavar="FILE", nargs="+", type=Path, help="a .kyx archive")
    check.add_argument("--entry", metavar="NAME", help="check only this entry")
    check.add_argument("--backend", choices=["z3", "keymaerax", "both", "auto"], help="the judge (default: z3)")
    check.add_argument("--timeout", metavar="SECONDS", type=_seconds, help="time for each entry")
    check.add_argument("--json", action="store_true", help="print one JSON object per entry")
    check.add_argument("--jar", metavar="FILE", type=Path, help="run this KeYmaera X jar instead of a container")
    check.add_argument("--image", metavar="NAME", help="the KeYmaera X container image")
    check.add_argument("--keep", metavar="DIRECTORY", type=Path, help="keep KeYmaera X's proofs and logs there")

    explain = commands.add_parser(
        "explain",
        help="show the shield that a model gives, or every reason why it gives none",
        epilog="Exit code: 0 if a shield can be made, 1 if not, 2 for unreadable input.",
    )
    explain.add_argument("file", metavar="FILE", type=Path, help="a .kyx archive")
    explain.add_argument("--entry", metavar="NAME", help="which entry, if the file has several")
    explain.add_argument("--actions", metavar="a,w", type=_names, help="the variables that the agent sets")
    explain.add_argument("--hidden", metavar="g", type=_names, default=[], help="those that nobody measures")
    explain.add_argument("--for-each", metavar="xo,yo", type=_names, default=[], help="those of any one obstacle")
    explain.add_argument("--fallback", metavar="PROGRAM", help="a fallback to prove, such as 'a:=-b;'")
    explain.add_argument("--timeout", metavar="SECONDS", type=_seconds, help="time for the theorem's proof")
    explain.add_argument("--json", action="store_true", help="print one JSON object")

    clean = commands.add_parser("clean", help="free the stored results that the present configuration does not use")
    clean.add_argument("--dry-run", "-n", action="store_true", help="only say how much that is")

    init = commands.add_parser("init", help="write a small working project with its own environment")
    init.add_argument("directory", metavar="DIRECTORY", type=Path)
    init.add_argument(
        "--method",
        choices=["ljsl", "crabs"],
        default="ljsl",
        help="ljsl starts from a model of the physics (default), crabs from a controller and no model",
    )
    return parser

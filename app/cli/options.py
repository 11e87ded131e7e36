"""Parses the command line."""

from argparse import REMAINDER, SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module

from ...agent.protocol.text import did_you_mean
from .shared_options import add_permission_options, add_shared_options
from .subcommands import SUBCOMMANDS


def parse(argv: Sequence[str]) -> Namespace:
    """With a subcommand, the result's `run` is the function that carries it out."""
    parser = main_parser()
    options = parser.parse_args(argv)
    if options.version:
        from importlib.metadata import version

        print(f"transom {version('transom')}")
        parser.exit()
    if options.local is not None and (options.subcommand or options.demo):
        parser.error("--local goes with the app or with -p")
    if options.local is not None and {"model", "provider", "base_url"} & set(vars(options)):
        parser.error("--local names the model itself; leave out -m, -P and --base-url")
    if options.worktree is not None and (options.subcommand or options.demo):
        parser.error("--worktree goes with the app or with -p; elsewhere give -C its folder")
    if options.fork and not (options.last or options.resume):
        parser.error("--fork goes with -c or --resume ID")
    if name := options.subcommand:
        if name not in SUBCOMMANDS:
            guess = did_you_mean(name, SUBCOMMANDS) or " For a prompt, use -p TEXT."
            parser.error(f"there is no command {name!r}.{guess}")
        module = import_module(f".subcommands.{name}", __package__)
        own = ArgumentParser(f"transom {name}", description=SUBCOMMANDS[name])
        add_shared_options(own)
        module.configure(own)
        options.run = module.run
        if getattr(module, "INTERMIXED", False) and "--" not in options.rest:
            return own.parse_intermixed_args(options.rest, options)
        return own.parse_args(options.rest, options)
    if options.output != "text" and options.prompt is None:
        parser.error("--output goes with -p")
    return options


def main_parser() -> ArgumentParser:
    listing = "\n".join(f"  {name:<10} {text}" for name, text in SUBCOMMANDS.items())
    parser = ArgumentParser(
        "transom",
        usage="transom [options] [COMMAND ...]",
        description="A terminal coding agent that you can see into, and whose work you can undo.",
        epilog=f"commands:\n{listing}",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("subcommand", nargs="?", help=SUPPRESS)
    add("rest", nargs=REMAINDER, help=SUPPRESS)
    add(
        *("-p", "--prompt"),
        nargs="?",
        const="",
        metavar="TEXT",
        help="run one turn without the screen; piped input is appended",
    )
    add("--output", choices=("text", "json", "jsonl"), default="text", help="what -p prints")
    add("--version", action="store_true", help="print the version")
    add("--worktree", metavar="NAME", help="work in the git worktree of this name, made if need be")
    add("--name", help="name this session")
    add("--fork", action="store_true", help="with -c or --resume ID: go on in a copy")
    add = parser.add_mutually_exclusive_group().add_argument
    add("-c", "--continue", dest="last", action="store_true", help="continue the last session")
    add("--resume", nargs="?", const="", metavar="ID", help="resume a session, or pick one")
    add("--demo", action="store_true", help="watch a scripted model fix a sample project")
    add_permission_options(parser)
    add = parser.add_argument
    add("--plan", action="store_true", help="research only, until you approve a plan")
    add("--no-reasoning", action="store_true", help="do not show the model's reasoning")
    add(
        "--local",
        nargs="?",
        const="",
        metavar="REPO_OR_GGUF",
        help="run a model on this machine; a download asks first, unless -y is given",
    )
    parser.set_defaults(server=None)  # the local model's, once it runs
    add_shared_options(parser)
    return parser

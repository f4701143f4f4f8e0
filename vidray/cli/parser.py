"""From the command line to a command and its keywords."""

import argparse
import os
from collections.abc import Mapping
from typing import Any, NoReturn

from ..api import PROBE_OPTIONS
from ..errors import UsageError
from ..redaction import scrub
from ..settings import OPTIONS, flag
from ..settings.declare import Option
from ..version import __version__
from ..words import suggestion

_COMMANDS = {
    "run": "turn videos into a dataset, or finish a job that was stopped",
    "info": "show a dataset's totals, settings and failures",
    "verify": "check a dataset's sizes, checksums and tables",
    "preview": "draw sample clips as one HTML page or PNG",
    "shots": "print a video's shots, or draw them as one HTML page",
    "remove": "take videos out of a finished dataset",
    "export": "write a dataset's clips as loose MP4s with captions",
    "probe": "tell what is in a collection of videos, and save it as a catalog",
    "duplicates": "find the videos of a catalog that share footage",
    "split": "share a catalog out into parts that do not leak into each other",
    "doctor": "check the GPU, the driver and the libraries",
}


_AN_INPUT = "a video, a folder, a glob, an archive or a list"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(scrub(message))


def parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    if not arguments or arguments[0] not in _COMMANDS:
        _answer_without_command(arguments)
    command, *words = arguments
    parser = _command_parser(command)
    split = words.index("--") if "--" in words else len(words)
    flags = list(parser._option_string_actions)
    guarded = [_guarded(word, flags) for word in words[:split]]
    names = [os.path.join(os.curdir, word) if word.startswith("-") else word for word in words[split + 1 :]]
    return command, vars(parser.parse_intermixed_args(guarded + names))


def _answer_without_command(arguments: list[str]) -> None:
    """Print the help or the version and exit, or raise."""
    parser = _Parser(prog="vidray", description="Turn video files into training data.")
    parser.add_argument("--version", action="version", version=f"vidray {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, description in _COMMANDS.items():
        commands.add_parser(name, help=description)
    if arguments and not arguments[0].startswith("-"):
        hint = suggestion(arguments[0], _COMMANDS) or f"; the commands are {', '.join(_COMMANDS)}"
        parser.error(f"unknown command {arguments[0]}{hint}")
    parser.parse_args(arguments or ["--help"])


def _guarded(word: str, flags: list[str]) -> str:
    """argparse takes whatever starts with a dash for a flag, be it a file's name or a negative --mean."""
    name = word.partition("=")[0]
    if not word.startswith("-") or name in flags:
        return word
    if os.path.exists(word):
        return os.path.join(os.curdir, word)
    if word[1:2].isdecimal() or word[1:2] == ".":
        return " " + word
    raise UsageError(scrub(f"unknown option {name}{suggestion(name, flags)}"))


def _command_parser(command: str) -> _Parser:
    parser = _Parser(prog=f"vidray {command}", description=_COMMANDS[command], allow_abbrev=False)
    add_arguments = _ARGUMENTS.get(command)
    if add_arguments:
        add_arguments(parser)
    return parser


def _run(parser: _Parser) -> None:
    parser.usage = "vidray run INPUT... --output URI [options]"
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=_AN_INPUT)
    parser.add_argument("--output", metavar="URI", help="the dataset's folder")
    _add_grouped_options(parser, OPTIONS)


def _dataset(parser: _Parser) -> None:
    parser.add_argument("uri", metavar="URI", help="the dataset's folder")
    _add_option(parser, "storage_option")


def _info(parser: _Parser) -> None:
    _dataset(parser)
    parser.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")


def _preview(parser: _Parser) -> None:
    _dataset(parser)
    parser.add_argument("--output", metavar="FILE", required=True, help="a name that ends in .html or .png")
    parser.add_argument("--sort-by", metavar="NAME", help="go from the lowest to the highest of this score or number")


def _shots(parser: _Parser) -> None:
    parser.add_argument("video", metavar="VIDEO", help="a path or URI")
    parser.add_argument("--output", metavar="FILE.html", help="draw each shot's first, middle and last frame")
    _add_option(parser, "device")
    _add_option(parser, "storage_option")


def _remove(parser: _Parser) -> None:
    _dataset(parser)
    parser.add_argument("inputs", nargs="*", default=[], metavar="INPUT", help=_AN_INPUT)
    parser.add_argument("--video-ids", type=_ids, action="extend", metavar="3,17", help="the entries with these ids")
    parser.add_argument("--dry-run", action="store_true", help="count what would be removed, and change nothing")


def _export(parser: _Parser) -> None:
    _dataset(parser)
    parser.add_argument("--output", metavar="DIR", required=True, help="a new or empty folder")
    parser.add_argument("--caption", metavar="COLUMN", help="take the captions from this (else caption, or the label)")
    parser.add_argument("--crf", type=int, default=18, help="quality, from 0 (best) to 51 (default: 18)")
    parser.add_argument("--overwrite", action="store_true", help="replace another export that is there")


def _probe(parser: _Parser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=_AN_INPUT)
    parser.add_argument("--output", metavar="FILE.parquet", help="save the catalog; a stopped probe then goes on")
    parser.add_argument("--fingerprints", action="store_true", help="add the hashes that `duplicates` needs")
    _add_grouped_options(parser, PROBE_OPTIONS)


def _catalog(parser: _Parser) -> None:
    parser.add_argument("catalog", metavar="CATALOG", help="a file from `vidray probe --output`")
    _add_option(parser, "storage_option")


def _duplicates(parser: _Parser) -> None:
    _catalog(parser)
    parser.add_argument("--against", metavar="CATALOG", help="find only the pairs between the two catalogs")
    parser.add_argument("--output", metavar="FILE", help="save the pairs as .parquet or .csv, or draw them as .html")


def _split(parser: _Parser) -> None:
    _catalog(parser)
    parser.add_argument("--parts", metavar="train=0.9,val=0.1", required=True, help="each part's name and share")
    parser.add_argument("--output", metavar="DIR", required=True, help="where NAME.parquet and classes.txt go")
    parser.add_argument("--seed", type=int, default=0, help="another gives other parts (default: 0)")
    parser.add_argument("--group-by", metavar="COLUMN", help="keep together the entries with the same value in it")


_ARGUMENTS = {
    "run": _run,
    "info": _info,
    "verify": _dataset,
    "preview": _preview,
    "shots": _shots,
    "remove": _remove,
    "export": _export,
    "probe": _probe,
    "duplicates": _duplicates,
    "split": _split,
}


def _add_grouped_options(parser: _Parser, options: Mapping[str, Option]) -> None:
    headings = dict.fromkeys(option.heading for option in options.values())
    groups = {heading: parser.add_argument_group(heading) for heading in headings}
    for name, option in options.items():
        _add_option(groups[option.heading], name)


def _ids(text: str) -> list[int]:
    if not all(part.strip().isdecimal() and len(part) < 20 for part in text.split(",")):
        raise UsageError(f"--video-ids takes whole numbers with commas between them, not {text!r}")
    return list(map(int, text.split(",")))


def _add_option(group: Any, name: str) -> None:
    option = OPTIONS[name]
    if option.is_switch:
        group.add_argument(flag(name), dest=name, action="store_const", const=not option.default, help=option.help)
        return
    text = f"{option.flag_help} (default: {option.shown_default})" if option.shown_default else option.flag_help
    action = "append" if option.kind.repeats else "store"
    group.add_argument(flag(name), dest=name, action=action, metavar=option.kind.metavar, help=text)

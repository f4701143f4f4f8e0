"""The command line."""

import argparse
import json
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from . import __version__, api
from .errors import JobError, UsageError, VidrayError
from .report import counted, dataset_facts, info_lines
from .settings import DEFAULTS, OPTIONS, flag, parse_settings, suggestion
from .store.location import Location, Storage
from .store.secrets import scrub
from .store.verify import find_faults

_RESUME = "Finished work is kept: run the same command again{} to go on."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(scrub(message, {}))


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):  # a file's name may not fit the terminal's encoding
        getattr(stream, "reconfigure", lambda **_: None)(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options: dict[str, Any] = {}
    try:
        command, options = _parse(list(sys.argv[1:] if arguments is None else arguments))
        return _COMMANDS[command][0](**options)
    except (VidrayError, KeyboardInterrupt) as error:
        print(f"vidray: {str(error) or 'stopped'}", file=sys.stderr)
        is_final = str(error).startswith(("every video", "another job")) or "--max-failures" in str(error)
        if "inputs" in options and isinstance(error, JobError | KeyboardInterrupt) and not is_final:
            print(_RESUME.format(", without --overwrite," * bool(options.get("overwrite"))), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


def _run(inputs: list[str], output: str | None, **options: Any) -> int:
    from .job import run_job

    settings = parse_settings(options)
    if not output and not settings.dry_run:
        raise UsageError("--output is required")
    run_job(inputs, output or os.curdir, settings)
    return 0


def _info(uri: str, storage_option: list[str] | None, as_json: bool) -> int:
    location = _locate(uri, storage_option)
    facts = dataset_facts(location)
    print(json.dumps(facts, indent=1) if as_json else "\n".join(info_lines(str(location), facts)))
    return 0


def _verify(uri: str, storage_option: list[str] | None) -> int:
    location = _locate(uri, storage_option)
    faults = find_faults(location)
    print(*faults, f"{location}: {counted(len(faults), 'fault') if faults else 'no faults'}", sep="\n")
    return int(bool(faults))


def _preview(uri: str, storage_option: list[str] | None, output: str) -> int:
    from .preview import write_preview

    write_preview(api.open(uri, storage_option=storage_option), _locate(output, storage_option))
    return 0


def _doctor() -> int:
    from .doctor import doctor

    return int(not doctor())


_COMMANDS: dict[str, tuple[Any, str]] = {
    "run": (_run, "turn videos into a dataset, or finish a job that was stopped"),
    "info": (_info, "show a dataset's totals, settings and failures"),
    "verify": (_verify, "check a dataset's sizes, checksums and tables"),
    "preview": (_preview, "draw sample clips as one HTML page or PNG"),
    "doctor": (_doctor, "check the GPU, the driver and the libraries"),
}


def _locate(uri: str, storage_option: list[str] | None) -> Location:
    return Storage(parse_settings({"storage_option": storage_option}).storage_option).locate(uri)


def _parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    if not arguments or arguments[0] not in _COMMANDS:
        parser = _Parser(prog="vidray", description="Turn video files into training data.")
        parser.add_argument("--version", action="version", version=f"vidray {__version__}")
        commands = parser.add_subparsers(metavar="COMMAND", required=True)
        for name, (_, description) in _COMMANDS.items():
            commands.add_parser(name, help=description)
        if arguments and not arguments[0].startswith("-"):
            hint = suggestion(arguments[0], _COMMANDS) or f"; the commands are {', '.join(_COMMANDS)}"
            parser.error(f"unknown command {arguments[0]}{hint}")
        parser.parse_args(arguments or ["--help"])

    command, parser = arguments[0], _command_parser(arguments[0])
    split = arguments.index("--") if "--" in arguments else len(arguments)
    flags = list(parser._option_string_actions)
    # argparse takes whatever starts with a dash for a flag, be it a file's name or a negative --mean.
    words = arguments[1:split]
    for index, word in enumerate(words):
        if word.startswith("-") and word.partition("=")[0] not in flags:
            if os.path.exists(word):
                words[index] = os.path.join(os.curdir, word)
            elif word[1:2].isdecimal() or word[1:2] == ".":
                words[index] = " " + word
            else:
                parser.error(f"unknown option {word.partition('=')[0]}{suggestion(word.partition('=')[0], flags)}")
    words += [os.path.join(os.curdir, word) if word.startswith("-") else word for word in arguments[split + 1 :]]
    return command, vars(parser.parse_intermixed_args(words))


def _command_parser(command: str) -> _Parser:
    parser = _Parser(prog=f"vidray {command}", description=_COMMANDS[command][1], allow_abbrev=False)
    if command == "run":
        parser.usage = "vidray run INPUT... --output URI [options]"
        parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a video, a folder, a glob or a list")
        parser.add_argument("--output", metavar="URI", help="the dataset's folder")
        groups = {name: parser.add_argument_group(name) for name in dict.fromkeys(o.group for o in OPTIONS.values())}
        for name, option in OPTIONS.items():
            _add_option(groups[option.group], name)
    elif command != "doctor":
        parser.add_argument("uri", metavar="URI", help="the dataset's folder")
        _add_option(parser, "storage_option")
    if command == "info":
        parser.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")
    if command == "preview":
        parser.add_argument("--output", metavar="FILE", required=True, help="a name that ends in .html or .png")
    return parser


def _add_option(group: Any, name: str) -> None:
    option, default = OPTIONS[name], getattr(DEFAULTS, name)
    if not option.metavar:
        group.add_argument(flag(name), dest=name, action="store_const", const=not default, help=option.help)
        return
    text = option.help + (f" (default: {shown_default(name)})" if default is not None else "")
    action = "append" if name == "storage_option" else "store"
    group.add_argument(flag(name), dest=name, action=action, metavar=option.metavar, help=text)


def shown_default(name: str) -> str:
    default = getattr(DEFAULTS, name)
    if name == "shard_size":
        return f"{default // 1_000_000}MB"
    return "x".join(map(str, default)) if isinstance(default, tuple) else str(default).removesuffix(".0")

"""What each command does, and the exit status."""

import json
import os
import signal
import sys
from typing import Any

from .. import api
from ..display.preview import is_page, write_page
from ..display.summary import info_lines, summary_lines
from ..errors import JobError, UsageError, VidrayError
from ..film_strip import Strip, strips_html
from ..format.manifest import read_manifest
from ..format.verify import find_faults
from ..reading.info import dataset_facts
from ..reading.preview import preview_of
from ..reading.view import whole_view
from ..settings import Pixels, parse_settings
from ..storage.location import Location
from ..words import counted
from . import catalog_commands
from .parser import parse

_SHOT_THUMBNAIL_SIDE = 112


def run_command(arguments: list[str]) -> int:
    """Gives the exit status."""
    for stream in (sys.stdout, sys.stderr):  # a file's name may not fit the terminal's encoding
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options: dict[str, Any] = {}
    try:
        command, options = parse(arguments)
        status = _COMMANDS[command](**options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it ends
        return 1
    except (VidrayError, KeyboardInterrupt) as error:
        print(f"vidray: {str(error) or 'stopped'}", file=sys.stderr)
        resumable = isinstance(error, KeyboardInterrupt) or (isinstance(error, JobError) and error.resumable)
        if "inputs" in options and resumable:
            proviso = ", without --overwrite once the old dataset is gone," if options.get("overwrite") else ""
            print(f"Finished work is kept: run the same command again{proviso} to go on.", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


def _run(inputs: list[str], output: str | None, **options: Any) -> int:
    from ..job.driver import run_job

    settings = parse_settings(options)
    if not output and not settings.running.dry_run:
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


def _preview(uri: str, storage_option: list[str] | None, output: str, sort_by: str | None) -> int:
    preview_of(whole_view(_locate(uri, storage_option)), sort_by).write(_locate(output, storage_option))
    return 0


def _shots(video: str, output: str | None, **options: Any) -> int:
    page = _locate(output, options["storage_option"]) if output else None
    if page and not is_page(page):
        raise UsageError(f"--output must end in .html, not {page}")
    shots = api.find_shots(video, **options)
    titles = [
        f"shot {index}: frames {first} to {stop - 1}, {start:.3f} to {end:.3f} s"
        for index, (first, stop, start, end) in enumerate(shots)
    ]
    if page:
        picks = [number for first, stop, _, _ in shots for number in (first, (first + stop) // 2, stop - 1)]
        (clip,) = api.read_video(video, frame_numbers=picks, long_side=_SHOT_THUMBNAIL_SIDE, **options)
        strips = []
        for index, title in enumerate(titles):
            own = slice(3 * index, 3 * index + 3)
            strips.append(Strip(title, clip.frames[own], clip.frame_numbers[own], clip.timestamps[own], Pixels()))
        write_page(strips_html(strips), page)
    print(*titles, sep="\n")
    return 0


def _remove(
    uri: str, storage_option: list[str] | None, inputs: list[str], video_ids: list[int] | None, dry_run: bool
) -> int:
    from ..job.revise.removal import remove_videos

    location = _locate(uri, storage_option)
    changes = remove_videos(location, inputs, video_ids, dry_run)
    if dry_run:
        print(f"Dry run: {location} would change as follows; nothing was written")
    else:
        print(*summary_lines(str(location), read_manifest(location)), sep="\n")
    print(changes)
    return 0


def _export(uri: str, storage_option: list[str] | None, output: str, **options: Any) -> int:
    dataset = api.open(uri, storage_option=storage_option)
    dataset.export(output, **options)
    print(f"{_locate(output, storage_option)}: {counted(len(dataset), 'clip')}")
    return 0


def _doctor() -> int:
    from .doctor import doctor

    return int(not doctor())


_COMMANDS: dict[str, Any] = {
    "run": _run,
    "info": _info,
    "verify": _verify,
    "preview": _preview,
    "shots": _shots,
    "remove": _remove,
    "export": _export,
    "probe": catalog_commands.probe,
    "duplicates": catalog_commands.duplicates,
    "split": catalog_commands.split,
    "doctor": _doctor,
}


def _locate(uri: str, storage_option: list[str] | None) -> Location:
    return api.locate_dataset(uri, {"storage_option": storage_option})

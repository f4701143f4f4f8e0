"""Random sequences of commands and mishaps, against a dictionary that says what the dataset must hold.

VIDRAY_MODEL_RUNS=50 runs fifty times as many sequences.
"""

import os
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from support.datasets import listed
from support.jobs import Killed, killed_at, write_without_ray
from support.videos import cut_before, encode, numbers_in

import vidray
from vidray.format.verify import find_faults

NAMES = "abcd"
LENGTH = 4
WHOLE = {1: 16, 2: 12, 3: 16}  # the frames of each film
CUT = 8
OPTIONS = {"size": 16, "sequence_length": LENGTH, "batch_size": 1, "shard_size": "7kB", "captions": True}
FORMS = [{}, {"format": "webdataset", "batch_size": 2}, {"compress": "jpeg", "shard_size": "3kB"}]

one_name = st.sampled_from(NAMES)
some_names = st.one_of(st.just(list(NAMES)), st.lists(one_name, min_size=1, unique=True))
stop = st.one_of(st.none(), st.none(), st.integers(0, 25))


@dataclass(frozen=True)
class Content:
    film: int  # 0 for a file that is no video
    frames: int


@dataclass
class Source:
    content: Content
    label: str = "cat"
    caption: str = "first"
    is_hidden: bool = False


@dataclass
class Entry:
    content: Content | None  # None if the file was missing
    label: str | None
    caption: str | None
    clips: set = field(default_factory=set)  # those that have a row
    broken: set = field(default_factory=set)  # of those, the ones in a deleted shard
    is_removed: bool = False

    @property
    def status(self):
        return "removed" if self.is_removed else "ok" if self.content and self.content.film else "failed"

    @property
    def lacks_clips(self):
        return self.status == "ok" and len(self.clips - self.broken) < self.content.frames // LENGTH


def decoded(source, stored_caption=None):
    if source.is_hidden:
        return Entry(None, source.label, stored_caption)
    return Entry(source.content, source.label, source.caption, set(range(source.content.frames // LENGTH)))


def updated(entry, source, redo, restore):
    """The table of docs/updates.md."""
    if entry is None or (entry.is_removed and restore):
        return decoded(source)
    if entry.is_removed:
        return entry
    fresh = decoded(source, entry.caption)
    if not (redo or entry.lacks_clips or (not source.is_hidden and source.content != entry.content)):
        return replace(entry, label=fresh.label, caption=fresh.caption)
    intact = entry.clips - entry.broken
    if not intact:
        return fresh
    is_cut = fresh.status == "ok" and fresh.content.film == entry.content.film
    is_cut = is_cut and fresh.content.frames < entry.content.frames
    if fresh.status == "failed" or (is_cut and not redo):
        return replace(entry, clips=intact, broken=set())
    return fresh


class Dataset(RuleBasedStateMachine):
    def __init__(self, films):
        super().__init__()
        self.films = films
        self.folder = Path(tempfile.mkdtemp())
        self.output = self.folder / "out"
        self.sources = {name: Source(Content(1 + i % 3, WHOLE[1 + i % 3])) for i, name in enumerate(NAMES)}
        self.model = {}  # by name, in the order of the ids
        self.may_have_strays = False
        self.earlier = None  # a reader, and what the dataset held when it was opened

    def teardown(self):
        shutil.rmtree(self.folder)

    def path(self, name):
        return self.folder / f"{name}.ts"

    def save(self, name):
        source, path = self.sources[name], self.path(name)
        path.unlink(missing_ok=True)
        path.with_suffix(".txt").unlink(missing_ok=True)
        if not source.is_hidden:
            path.write_bytes(self.films[source.content])
            path.with_suffix(".txt").write_text(source.caption)

    def job(self, names, **options):
        inputs = listed(map(self.path, names), label=[self.sources[name].label for name in names])
        try:
            write_without_ray(inputs, self.output, **self.options, **options)
        except vidray.JobError as error:
            assert "every video failed" in str(error)

    def attempt(self, command, expected, moment):
        """A command that is stopped leaves the old dataset or the new one."""
        before = (self.output / "dataset.json").read_bytes()
        try:
            with killed_at(10**9 if moment is None else moment):
                command()
            self.model, self.may_have_strays = expected, False
        except Killed:
            self.may_have_strays = True
            if (self.output / "dataset.json").read_bytes() != before:
                self.model = expected

    @initialize(form=st.sampled_from(FORMS), names=some_names)
    def run(self, form, names):
        self.options = OPTIONS | form
        for name in NAMES:
            self.save(name)
        self.job(names)
        self.model = {name: decoded(self.sources[name]) for name in names}

    @rule(names=some_names, how=st.sampled_from(["update", "update", "redo", "restore"]), moment=stop)
    def update(self, names, how, moment):
        changes = {n: updated(self.model.get(n), self.sources[n], how == "redo", how == "restore") for n in names}
        self.attempt(lambda: self.job(names, **{how: True}), self.model | changes, moment)

    @rule()
    def update_all(self):
        self.update(list(NAMES), "update", None)

    @rule(choice=st.integers(0, 3), by_id=st.booleans(), moment=stop)
    def remove(self, choice, by_id, moment):
        name = list(self.model)[video_id := choice % len(self.model)]
        arguments = [None, [video_id]] if by_id else [self.path(name)]
        expected = self.model | {name: Entry(None, None, None, is_removed=True)}
        self.attempt(lambda: vidray.remove(self.output, *arguments), expected, moment)

    @rule(names=some_names, moment=stop)
    def overwrite(self, names, moment):
        fresh = {name: decoded(self.sources[name]) for name in names}
        can_read = any(entry.status == "ok" for entry in fresh.values())
        try:
            with killed_at(10**9 if moment is None else moment):
                self.job(names, overwrite=True)
        except Killed:
            if (self.output / "dataset.json").exists():
                return
            assert can_read
            self.job(names)  # as the message after a stop advises
        if can_read:
            self.model, self.may_have_strays = fresh, False

    @rule(name=one_name, film=st.sampled_from([0, *WHOLE]))
    def replace_source(self, name, film):
        self.sources[name].content = Content(film, WHOLE.get(film, 0))
        self.save(name)

    @rule(name=one_name)
    def truncate_source(self, name):
        if film := self.sources[name].content.film:
            self.sources[name].content = Content(film, CUT)
            self.save(name)

    @rule(name=one_name)
    def hide_or_show_source(self, name):
        self.sources[name].is_hidden ^= True
        self.save(name)

    @rule(name=one_name, word=st.sampled_from(["cat", "dog", "eel"]), what=st.sampled_from(["label", "caption"]))
    def edit(self, name, word, what):
        setattr(self.sources[name], what, word)
        self.save(name)

    @rule(choice=st.integers(0, 20))
    def delete_shard(self, choice):
        if rows := vidray.open(self.output).clips.to_pylist():
            shard = rows[choice % len(rows)]["shard"]
            (self.output / shard).unlink(missing_ok=True)
            for row in rows:
                if row["shard"] == shard:
                    self.model[Path(row["source"]).stem].broken.add(row["clip_index"])

    @invariant()
    def holds_what_the_model_says(self):
        dataset = vidray.open(self.output)
        rows = dataset.videos.to_pylist()
        assert [(row["status"], row["label"], (row["extra"] or {}).get("caption")) for row in rows] == [
            (entry.status, entry.label, entry.caption) for entry in self.model.values()
        ]
        assert clips_in(dataset) == clips_expected(self.model)

        faults = [f for f in find_faults(dataset._reader.location) if not (self.may_have_strays and "stray" in f)]
        assert all(": missing" in fault for fault in faults)
        assert bool(faults) == any(entry.broken for entry in self.model.values())

        if self.earlier:
            reader, expected = self.earlier
            assert all(clip in (own, None) for clip, own in zip(clips_in(reader), expected, strict=True))
        unbroken = {name: replace(entry, broken=set()) for name, entry in self.model.items()}
        self.earlier = dataset, clips_expected(unbroken)


def clips_in(dataset):
    """What each clip shows, or None where it raises DatasetError."""

    def shown(index):
        try:
            clip = dataset[index]
        except vidray.DatasetError:
            return None
        return Path(clip.source).stem, clip.label, clip.extra["caption"], numbers_in(clip.frames)

    return list(map(shown, range(len(dataset))))


def clips_expected(model):
    def shown(name, entry, clip):
        first = first_number(entry.content.film) + clip * LENGTH
        return None if clip in entry.broken else (name, entry.label, entry.caption, list(range(first, first + LENGTH)))

    return [shown(name, entry, clip) for name, entry in model.items() for clip in sorted(entry.clips)]


def first_number(film):
    return film * 256


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """The bytes of each content."""
    contents = {Content(0, 0): b"not a video"}
    for film, frames in WHOLE.items():
        path = tmp_path_factory.mktemp("films") / "film.ts"
        encode(path, frames=frames, size=(96, 64), first=first_number(film), params="bframes=0")
        contents[Content(film, frames)] = path.read_bytes()
        contents[Content(film, CUT)] = cut_before(path, CUT)
    return contents


def test_any_sequence_of_commands_and_mishaps(films):
    @seed(2026)
    def machine():
        return Dataset(films)

    chosen = settings(
        max_examples=12 * int(os.environ.get("VIDRAY_MODEL_RUNS", "1")),
        stateful_step_count=25,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=chosen)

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
from vidray.storage import versions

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
    is_edited: bool = False  # it shows other pictures, and has the same size and sampled hash

    @property
    def sampled(self):
        return replace(self, is_edited=False)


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
    bars: Content | None = None  # of a removed one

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


def bars_in(model):
    """The content that each removed name bars, if any."""
    held = {entry.content.sampled for entry in model.values() if entry.content}
    return {(name, None if entry.bars in held else entry.bars) for name, entry in model.items() if entry.is_removed}


def updated(entry, source, redo, restore, barred):
    """The table of docs/updates.md."""
    is_barred = not restore and not source.is_hidden and source.content.sampled in barred
    if entry is None or (entry.is_removed and restore):
        return None if is_barred else decoded(source)
    if entry.is_removed:
        return entry
    fresh = decoded(source, entry.caption)
    if not (redo or entry.lacks_clips or (not source.is_hidden and source.content != entry.content)):
        return replace(entry, label=fresh.label, caption=fresh.caption)
    if is_barred:
        return entry
    intact = entry.clips - entry.broken
    if not intact:
        return fresh
    is_cut = fresh.status == "ok" and first_number(fresh.content) == first_number(entry.content)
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
        self.kept_bars = set()  # those of overwritten datasets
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

    def hits(self, bar, name):
        source = self.sources[name]
        return bar[0] == name or (not source.is_hidden and bar[1] == source.content.sampled)

    def let_in(self, names, bars, restore):
        """The names that these bars let in, and the bars that are left."""
        bars = {bar for bar in bars if not (restore and any(self.hits(bar, name) for name in names))}
        return [name for name in names if not any(self.hits(bar, name) for bar in bars)], bars

    def saved_bars(self):
        file = self.output / "removals.parquet"
        return file.stat().st_ino if file.exists() else None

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
        taken, bars = self.let_in(names, self.kept_bars, how == "restore")
        if not taken:
            with pytest.raises(vidray.UsageError, match="every input was removed"):
                self.job(names, **{how: True})
            return
        barred = {content for _, content in bars_in(self.model)}
        changes = {
            n: updated(self.model.get(n), self.sources[n], how == "redo", how == "restore", barred) for n in taken
        }
        saved = self.saved_bars()
        expected = self.model | {name: entry for name, entry in changes.items() if entry}
        self.attempt(lambda: self.job(names, **{how: True}), expected, moment)
        if self.saved_bars() != saved:
            self.kept_bars = bars

    @rule()
    def update_all(self):
        self.update(list(NAMES), "update", None)

    @rule(choice=st.integers(0, 3), by_id=st.booleans(), moment=stop)
    def remove(self, choice, by_id, moment):
        name = list(self.model)[video_id := choice % len(self.model)]
        arguments = [None, [video_id]] if by_id else [self.path(name)]
        entry = self.model[name]
        others = {other.content.sampled for own, other in self.model.items() if own != name and other.content}
        bars = entry.content.sampled if entry.status == "ok" and entry.content.sampled not in others else entry.bars
        expected = self.model | {name: Entry(None, None, None, is_removed=True, bars=bars)}
        self.attempt(lambda: vidray.remove(self.output, *arguments), expected, moment)

    @rule(names=some_names, restore=st.sampled_from([False, False, True]), moment=stop)
    def overwrite(self, names, restore, moment):
        taken, bars = self.let_in(names, self.kept_bars | bars_in(self.model), restore)
        if not taken:
            with pytest.raises(vidray.UsageError, match="every input was removed"):
                self.job(names, overwrite=True, restore=restore)
            return
        fresh = {name: decoded(self.sources[name]) for name in taken}
        can_read = any(entry.status == "ok" for entry in fresh.values())
        saved = self.saved_bars()
        try:
            with killed_at(10**9 if moment is None else moment):
                self.job(names, overwrite=True, restore=restore)
        except Killed:
            if (self.output / "dataset.json").exists():
                self.kept_bars = bars if self.saved_bars() != saved else self.kept_bars
                return
            assert can_read
            self.job(names, restore=restore)  # as the message after a stop advises
        if can_read:
            self.model, self.kept_bars, self.may_have_strays = fresh, bars, False

    @rule(choice=st.integers(0, 3), moment=stop)
    def overwrite_after_a_removal(self, choice, moment):
        self.remove(choice, False, None)
        self.overwrite(list(NAMES), False, moment)

    @rule(old=one_name, new=one_name)
    def move_source(self, old, new):
        if old != new and not self.sources[old].is_hidden:
            self.path(old).rename(self.path(new))
            self.path(new).with_suffix(".txt").write_text(self.sources[new].caption)
            self.sources[new] = replace(self.sources[new], content=self.sources[old].content, is_hidden=False)
            self.hide_or_show_source(old)

    @rule(name=one_name)
    def edit_source_in_place(self, name):
        source = self.sources[name]
        if source.content.film and not source.is_hidden:
            source.content = replace(source.content, is_edited=not source.content.is_edited)
            with open(self.path(name), "r+b") as file:
                file.write(self.films[source.content])

    @rule(name=one_name, film=st.sampled_from([0, *WHOLE]))
    def replace_source(self, name, film):
        self.sources[name].content = Content(film, WHOLE.get(film, 0))
        self.save(name)

    @rule(name=one_name)
    def truncate_source(self, name):
        if self.sources[name].content.film:
            self.sources[name].content = replace(self.sources[name].content, frames=CUT)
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
        first = first_number(entry.content) + clip * LENGTH
        return None if clip in entry.broken else (name, entry.label, entry.caption, list(range(first, first + LENGTH)))

    return [shown(name, entry, clip) for name, entry in model.items() for clip in sorted(entry.clips)]


def first_number(content):
    return content.film * 256 + content.is_edited * 128


def filler(content, packets):
    """Null packets, which a TS may hold anywhere."""
    return (b"\x47\x1f\xff\x10" + bytes([content.film]) * 184) * packets


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """The bytes of each content."""
    contents = {Content(0, 0): b"not a video"}
    for film, frames in WHOLE.items():
        for is_edited in (False, True):
            whole = Content(film, frames, is_edited)
            path = tmp_path_factory.mktemp("films") / "film.ts"
            encode(path, frames=frames, size=(96, 64), first=first_number(whole), params="bframes=0")
            for content, data in ((whole, path.read_bytes()), (replace(whole, frames=CUT), cut_before(path, CUT))):
                contents[content] = filler(content, 3) + data + filler(content, 20 * content.frames - len(data) // 188)
    return contents


def test_any_sequence_of_commands_and_mishaps(films, monkeypatch):
    # So that the sampled hash sees only the filler at each end, as it sees little of a large file.
    monkeypatch.setattr(versions, "HASHED_WHOLE_BYTES", 3 * 188)
    monkeypatch.setattr(versions, "_BLOCKS", 2)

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

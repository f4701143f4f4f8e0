"""Which videos share footage, and where."""

import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support.jobs import ROOT
from support.videos import encode, set_matrix

import vidray
from vidray.cli import main


def scene(seed, number, size=(96, 64)):
    """A smooth random pattern that drifts."""
    coarse = np.random.default_rng(seed).integers(30, 220, (10, 40, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.BICUBIC, (number / 25, 0, number / 25 + 12, 10)))


def walker(number, direction):
    """A small figure that crosses a fixed camera's view."""
    frame = scene(7, 0).copy()
    left = 44 + direction * number // 4
    frame[28 + 10 * direction :][:8, left : left + 6] = 255
    return frame


def with_logo(frame):
    frame = frame.copy()
    frame[2:8, 82:92] = 255
    return frame


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    videos = {
        "original": (125, lambda n: scene(0, n)),
        "mirrored": (125, lambda n: scene(0, n)[:, ::-1].copy()),
        "bars": (125, lambda n: np.pad(scene(0, n, (96, 44)) + 15, ((10, 10), (0, 0), (0, 0)))),
        "excerpt": (175, lambda n: scene(0, n - 21) if 55 <= n < 130 else scene(1, n)),
        "glimpse": (125, lambda n: scene(0, n) if n < 30 else scene(2, n)),
        "logo in a bar": (125, lambda n: with_logo(np.pad(scene(0, n, (96, 44)), ((10, 10), (0, 0), (0, 0))))),
        "to the left": (125, lambda n: walker(n, -1)),
        "to the right": (125, lambda n: walker(n, 1)),
        "other": (125, lambda n: scene(3, n)),
        "black": (75, lambda n: np.zeros((64, 96, 3), np.uint8)),
        "longer black": (100, lambda n: np.zeros((64, 96, 3), np.uint8)),
        "card then one": (200, lambda n: scene(4, 0) if n < 75 else scene(5, n)),
        "card then two": (200, lambda n: scene(4, 0) if n < 75 else scene(6, n)),
    }
    for name, (frames, draw) in videos.items():
        encode(folder / f"{name}.mp4", frames=frames, size=(96, 64), draw=draw)
    set_matrix(shutil.copy(folder / "other.mp4", folder / "turned.mp4"), 0, 1, -1, 0)
    shutil.copy(folder / "black.mp4", folder / "same black.mp4")
    (folder / "broken.mp4").write_text("no video")
    shutil.copy(folder / "broken.mp4", folder / "broken too.mp4")
    assert main(["probe", str(folder), "--fingerprints", "--output", str(folder / "catalog.parquet")]) == 0
    return folder / "catalog.parquet"


def by_names(pairs):
    return {
        tuple(row[side].rpartition("/")[2][:-4] for side in ("source_a", "source_b")): row for row in pairs.to_pylist()
    }


def test_copies_are_found_with_their_place_and_lookalikes_are_not(catalog):
    pairs = by_names(vidray.find_duplicates(catalog))
    copies = ["bars", "excerpt", "logo in a bar", "mirrored", "original"]
    expected = {(a, b) for a in copies for b in copies if a < b} | {("other", "turned"), ("black", "same black")}
    assert pairs.keys() == expected
    excerpt = pairs["excerpt", "original"]
    assert [excerpt[name] for name in ("start_a", "start_b", "seconds")] == pytest.approx([2.2, 1.36, 3], abs=0.5)


def test_against_gives_only_pairs_between_two_catalogs(catalog):
    table = pq.read_table(catalog)
    is_test = pc.match_substring_regex(table["source"], "original|same black")
    pairs = vidray.find_duplicates(table.filter(pc.invert(is_test)).to_pandas(), against=table.filter(is_test))
    copies = ("bars", "excerpt", "logo in a bar", "mirrored")
    expected = {(name, "original") for name in copies} | {("black", "same black")}
    assert by_names(pairs).keys() == expected
    assert table["source"].take(pairs["b"]).to_pylist() == pairs["source_b"].to_pylist()


def test_joined_catalogs_whose_ids_repeat_are_refused(catalog):
    table = pq.read_table(catalog)
    with pytest.raises(vidray.UsageError, match="video_id 0 is in the catalog twice"):
        vidray.find_duplicates(pa.concat_tables([table, table]))


def test_videos_that_were_joined_without_fingerprints_are_not_taken_for_unique(catalog):
    table = pq.read_table(catalog)
    joined = pa.concat_tables([table[:2].drop_columns("fingerprint"), table[2:]], promote_options="default")
    with pytest.raises(vidray.UsageError, match="no fingerprint for 2 videos"):
        vidray.find_duplicates(table, against=joined)
    with pytest.warns(UserWarning, match="some videos have no fingerprint"):
        vidray.split(joined, {"all": 1})


def test_an_intro_that_many_videos_share_pairs_none():
    def catalog_of(videos):
        draw = np.random.default_rng(0)
        intro, names = draw.bytes(64 * 12), list(map(str, range(videos)))
        columns = {"video_id": range(videos), "fingerprint": [intro + draw.bytes(64 * 40) for _ in names]}
        constants = {"fingerprint_start": 0.0, "rotation": 0, "file_size": 1, "duration_seconds": 13.0}
        texts = dict.fromkeys(("source", "entry_key", "file_hash"), names)
        return pa.table(columns | texts | {name: [value] * videos for name, value in constants.items()})

    assert [len(vidray.find_duplicates(catalog_of(videos))) for videos in (20, 21, 100)] == [190, 0, 0]


def test_the_page_shows_both_sides_and_a_catalog_without_fingerprints_is_refused(catalog, tmp_path, capsys):
    assert main(["duplicates", str(catalog), "--output", str(tmp_path / "pairs.html")]) == 0
    assert "12 pairs" in capsys.readouterr().out
    assert (tmp_path / "pairs.html").read_text().count("<img") == 12 * 2 * 6
    with pytest.raises(vidray.UsageError, match="--fingerprints"):
        vidray.find_duplicates(pq.read_table(catalog).drop_columns("fingerprint"))


def test_the_manuals_recipe_keeps_a_film_over_its_upscaled_excerpt(tmp_path, monkeypatch):
    for name, frames, size in (("film", 250, (96, 64)), ("small copy", 250, (48, 32)), ("excerpt", 100, (192, 128))):
        encode(tmp_path / f"videos/{name}.mp4", frames=frames, size=size, draw=lambda n, size=size: scene(0, n, size))
    recipe = re.search(r"^catalog = vidray.probe.*?^best = .*?$", (ROOT / "docs/catalog.md").read_text(), re.M | re.S)
    monkeypatch.chdir(tmp_path)
    names = {"vidray": vidray}
    exec(recipe[0], names)
    assert names["best"].source.tolist() == [str(tmp_path / "videos/film.mp4")]

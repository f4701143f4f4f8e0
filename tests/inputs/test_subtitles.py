"""--subtitles, with files as they are really saved."""

import shutil

import pytest
from support.jobs import write_without_ray
from support.videos import encode

import vidray
from vidray.inputs.table import read_inputs
from vidray.settings import parse_settings
from vidray.storage.location import Storage

WORDS = ["Un garçon très âgé déjeune à la fenêtre & rêve", "Il lit 1984", "près de la forêt où l'été s'achève"]
CLEAN = [(0.2, 1.0, WORDS[0]), (1.0, 1.6, WORDS[1]), (1.6, 2.5, WORDS[2])]
SRT = """1
00:00:00,200 --> 00:00:01,000
Un garçon très âgé déjeune
à la fenêtre & rêve

2
00:00:01,000 --> 00:00:01,600
Il lit
1984

3
00:00:01,600 --> 00:00:02,500
près de la forêt où l'été s'achève
"""
VTT = """WEBVTT - a title

STYLE
::cue { color: red }

first
00:00.200 --> 00:01.000 align:start position:0%
<v Anne>Un garçon <b>très</b> âgé déjeune
à la fenêtre &amp; rêve</v>

NOTE checked
by nobody

second
00:01.000 --> 00:01.600
<c.yellow>Il&nbsp;lit</c>
1984

silence
00:01.600 --> 00:01.700

last
00:01.600 --> 00:02.500
près de la forêt où l'été s'achève
"""
ROLLING = f"""WEBVTT
Kind: captions

00:00:00.200 --> 00:00:01.000 align:start position:0%
\x20
Un<00:00:00.300><c> garçon</c><00:00:00.400><c> très âgé déjeune à la fenêtre &amp; rêve</c>

00:00:00.990 --> 00:00:01.000 align:start position:0%
{WORDS[0]}
\x20

00:00:01.000 --> 00:00:01.600 align:start position:0%
{WORDS[0]}
Il<00:00:01.200><c> lit</c><00:00:01.400><c> 1984</c>

00:00:01.590 --> 00:00:01.600 align:start position:0%
{WORDS[1]}
\x20

00:00:01.600 --> 00:00:02.500 align:start position:0%
{WORDS[1]}
{WORDS[2]}
"""
TAGGED = SRT.replace("Un garçon", '{\\an8}<i>Un</i> <font color="#ff0000">garçon</font>')
SAVED = {
    "plain.srt": SRT.encode(),
    "bom.srt": SRT.replace("\n", "\r\n").encode("utf-8-sig"),
    "wide.srt": SRT.encode("utf-16"),
    "windows.srt": SRT.replace("\n", "\r\n").encode("cp1252"),
    "mac.srt": SRT.replace("\n", "\r").encode(),
    "tagged.srt": TAGGED.encode(),
    "shuffled.srt": "\n\n".join(SRT.strip().split("\n\n")[::-1] * 2).encode(),
    "named.vtt": VTT.encode(),
    "misnamed.srt": VTT.replace("\n", "\r\n").encode("utf-8-sig"),
    "rolling.vtt": ROLLING.encode(),
}


def cues(inputs, **options):
    cues.inputs = read_inputs(inputs, parse_settings({"subtitles": "fr", **options}).lists, Storage())
    return [(row["start"], row["end"], row["extra"]["caption"]) for row in cues.inputs.table.to_pylist()]


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    video = folder / f"{name.partition('.')[0]}.mp4"
    video.touch()
    return video


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_it_is_saved_gives_the_clean_files_entries(name, tmp_path):
    assert cues(saved(tmp_path, name, SAVED[name])) == CLEAN


def test_overlapping_cues_and_words_that_are_said_twice_each_count(tmp_path):
    times = ["00:00:01,000 --> 00:00:03,000", "00:00:02,000 --> 00:00:04,000", "00:00:04,000 --> 00:00:05,000"]
    assert cues(saved(tmp_path, "a.srt", "".join(f"1\n{timing}\nNo.\n\n" for timing in times))) == [
        (1, 3, "No."),
        (2, 4, "No."),
        (4, 5, "No."),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<html>404</html>", r"a\.srt has no cue"),
        (SRT.replace("00:00:01,000 -->", "0:01 -->"), r"a\.srt, line 7: the times cannot be read"),
        (SRT.replace("--> 00:00:01,600", "--> 00:00:00,600"), r"a\.srt, line 7: .* end before they start"),
        ("", r"no video has subtitles; .* NAME\.fr\.srt"),
    ],
)
def test_what_cannot_be_read_is_named(content, message, tmp_path):
    with pytest.raises(vidray.UsageError, match=message):
        cues(saved(tmp_path, "a.srt", content))


def test_the_language_comes_first_and_videos_without_any_are_counted(tmp_path):
    (tmp_path / "in").mkdir()
    for name, content in {"a.srt": "", "a.fr.vtt": VTT, "b.srt": SRT, "c.de.srt": SRT}.items():
        saved(tmp_path / "in", name, content)
    archives = [shutil.make_archive(tmp_path / "a", kind, tmp_path / "in") for kind in ("tar", "zip")]
    for inputs in (tmp_path / "in", *archives):
        assert cues(inputs) == CLEAN * 2
        (note,) = cues.inputs.notes
        assert note.startswith("left out 1 video without subtitles, such as ")


def test_a_range_takes_its_part_of_the_cues_and_keeps_its_own_caption(tmp_path):
    video = saved(tmp_path, "a.srt", SRT)
    assert cues([{"path": video, "start": 0.5, "end": 1.6, "caption": "all"}]) == [(0.5, 1, WORDS[0]), CLEAN[1]]
    assert cues.inputs.table["extra"][0].as_py()["video_caption"] == "all"


def test_each_cue_gives_its_own_frames_and_one_past_the_end_says_so(tmp_path):
    video = encode(saved(tmp_path, "a.srt", SRT + "\n4\n00:01:00,000 --> 00:01:02,000\nFin\n"), frames=50)
    dataset = write_without_ray(video, tmp_path / "out", subtitles="fr", frames_per_video=2, size=16)
    assert [(clip.frame_numbers.tolist(), clip.extra["caption"]) for clip in dataset] == [
        ([5, 24], WORDS[0]),
        ([25, 39], WORDS[1]),
        ([40, 49], WORDS[2]),
    ]
    assert dataset.videos["error"][3].as_py().startswith("the range holds no frame")

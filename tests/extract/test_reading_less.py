"""Sample tables, shared probes and ranged reads: less is read, and no byte changes."""

import re
from collections import Counter
from http.server import BaseHTTPRequestHandler

import av
import numpy as np
import pytest
from support.jobs import content, write_without_ray
from support.kinds import KINDS
from support.stores import serving
from support.videos import encode, numbers_in, rewrite

import vidray
from vidray.extract import probes
from vidray.settings import Corrections
from vidray.storage import plain_files, versions
from vidray.storage.location import Location
from vidray.video import probe, table_map
from vidray.video.demux import container
from vidray.video.demux.container import Source

NOT_FROM_TABLES = (
    "fragmented",
    "mpeg4",
    "disordered_pts",
    "edit_list",
    "one_frame",
    "false_keyframes",
    "rgb",
    "gray_16bit",
)
UNDAMAGED = [name for name, kind in KINDS.items() if name.endswith((".mp4", ".mov")) and kind.status == "ok"]


@pytest.fixture
def tables_for_all(monkeypatch):
    monkeypatch.setattr(probe, "TABLES_FROM_SAMPLES", 0)


def depth_of(path):
    return probe.probe(Source(path.name, lambda: path.open("rb")), Corrections()).depth


@pytest.mark.usefixtures("tables_for_all")
@pytest.mark.parametrize("options", [{}, {"frames_per_video": 3}], ids=["dense", "sparse"])
def test_tables_give_the_rows_and_bytes_of_a_full_scan(options, kind, device, tmp_path):
    paths = list(map(kind, UNDAMAGED))
    auto, full = (write_without_ray(paths, tmp_path / s, device, size=32, scan=s, **options) for s in ("auto", "full"))
    assert content(auto) == content(full)
    assert auto.videos.drop_columns("whole_file_hash") == full.videos.drop_columns(
        "whole_file_hash"
    )  # a scan reads all
    scanned = [path.stem for path in paths if depth_of(path) != probe.Depth.TABLES]
    assert set(scanned) <= set(NOT_FROM_TABLES)


@pytest.mark.usefixtures("tables_for_all")
def test_an_edit_list_that_hides_the_first_frames_is_read_from_the_tables(tmp_path):
    path = rewrite(tmp_path / "cut.mp4", lambda packets: [(d, p - 5, t - 5, k) for d, p, t, k in packets], frames=90)
    (clip,) = vidray.read_video(path, frames_per_video=3, size=32)
    assert depth_of(path) == probe.Depth.TABLES
    assert numbers_in(clip.frames) == [5, 47, 89]


@pytest.mark.usefixtures("tables_for_all")
@pytest.mark.parametrize("lie", ["order", "keyframes"])
def test_tables_that_lie_in_the_middle_are_found_out(lie, tmp_path):
    def lying(packets):
        for index, (data, pts, dts, is_key) in enumerate(packets):
            is_inside = 48 <= index < 60
            yield (
                data,
                index if is_inside and lie == "order" else pts,
                dts,
                is_key or (index == 49 and lie == "keyframes"),
            )

    path = rewrite(tmp_path / "lying.mp4", lying, frames=120)
    assert depth_of(path) == probe.Depth.TABLES
    for number in range(49, 59):
        assert numbers_in(next(vidray.read_video(path, frame_numbers=[number], size=32)).frames) == [number]


def with_new_parameter_sets(path, tag, first_packet_has_them):
    """Two CAVLC streams in a row. The second brings its own parameter sets once, as `-c copy` leaves them."""

    def packets_of(first, quantiser):
        part = encode(path, frames=48, first=first, params=f"bframes=0:cabac=0:qp={quantiser}")
        with av.open(str(part)) as container:
            record = container.streams.video[0].codec_context.extradata
            packets = [(bytes(p), p.is_keyframe) for p in container.demux(video=0) if p.size]
        sps_end = 8 + int.from_bytes(record[6:8])
        pps_end = sps_end + 3 + int.from_bytes(record[sps_end + 1 : sps_end + 3])
        if first or first_packet_has_them:
            packets[0] = (b"\0\0" + record[6:sps_end] + b"\0\0" + record[sps_end + 1 : pps_end] + packets[0][0], True)
        return packets

    joined = [
        (data, index, index, is_key) for index, (data, is_key) in enumerate(packets_of(0, 12) + packets_of(48, 30))
    ]
    data = rewrite(path, lambda _: joined, frames=4, params="bframes=0:cabac=0:qp=12").read_bytes()
    path.write_bytes(data.replace(b"avc1", tag))
    return path


@pytest.mark.usefixtures("tables_for_all")
@pytest.mark.parametrize(("tag", "first_packet_has_them"), [(b"avc3", True), (b"avc1", True), (b"avc1", False)])
def test_parameter_sets_in_a_skipped_stretch_are_not_missed(tag, first_packet_has_them, device, tmp_path):
    path = with_new_parameter_sets(tmp_path / "joined.mp4", tag, first_packet_has_them)
    assert depth_of(path) == probe.Depth.TABLES
    auto, full = (
        next(vidray.read_video(path, frame_numbers=[20, 75, 90], size=32, scan=scan, device=device)).frames
        for scan in ("auto", "full")
    )
    assert np.array_equal(auto, full)
    assert numbers_in(auto) == [20, 75, 90]


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("long") / "long.mp4", frames=2400, size=(96, 64))


@pytest.fixture
def small_blocks(monkeypatch):
    """A small file then stands for a large one."""
    for name in ("_BLOCK_BYTES", "_WHOLE_FILE_BYTES"):
        monkeypatch.setattr(plain_files, name, 2048)
    monkeypatch.setattr(versions, "HASHED_WHOLE_BYTES", 512)
    monkeypatch.setitem(container._OPEN_OPTIONS, "buffer_size", 2048)
    monkeypatch.setattr(container, "_BLOCK_BYTES", 2048)


def test_one_clip_of_a_long_file_parses_few_packets(long, monkeypatch):
    read, add = [], table_map.HeaderReader.add
    monkeypatch.setattr(table_map.HeaderReader, "add", lambda *arguments: read.append(1) or add(*arguments))
    (clip,) = vidray.read_video(long, start=48, end=48.64, size=32)
    assert numbers_in(clip.frames) == list(range(1200, 1216))
    assert len(read) < 60


@pytest.mark.usefixtures("small_blocks")
def test_one_clip_of_a_stored_file_fetches_little(long, s3, monkeypatch):
    s3.fs.put_file(str(long), "bucket/long.mp4")
    fetched, read = [], Location.read
    monkeypatch.setattr(Location, "read", lambda *arguments: fetched.append(read(*arguments)) or fetched[-1])
    (clip,) = vidray.read_video("s3://bucket/long.mp4", start=48, end=48.64, size=32, storage_option=s3.options())
    assert numbers_in(clip.frames) == list(range(1200, 1216))
    assert sum(map(len, fetched)) < long.stat().st_size / 4


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_web_server_sends_no_byte_twice(takes_ranges, long, tmp_path):
    data, sent = long.read_bytes(), []

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            asked = takes_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            body = data[int(asked[1]) : int(asked[2]) + 1] if asked else data
            self.send_response(206 if asked else 200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            if self.command == "GET":
                sent.append(self.wfile.write(body))

        do_HEAD = do_GET

    with serving(Server) as port:
        (tmp_path / "list.txt").write_text(
            "".join(f"http://127.0.0.1:{port}/a.mp4 0 {s} {s}.2\n" for s in range(40, 46))
        )
        dataset = write_without_ray(tmp_path / "list.txt", tmp_path / "out", size=32, sequence_length=5)
    assert [numbers_in(clip.frames)[0] for clip in dataset] == list(range(1000, 1150, 25))
    assert sum(sent) < len(data) / 3 if takes_ranges else sum(sent) == len(data)


def test_many_ranges_of_a_file_share_one_scan(tmp_path, monkeypatch):
    encode(tmp_path / "a.mkv", frames=120, size=(64, 48))
    (tmp_path / "list.txt").write_text("".join(f"a.mkv 0 {n / 25} {(n + 2) / 25}\n" for n in range(100)))
    scans = Counter()
    monkeypatch.setattr(
        probes, "probe", lambda source, *rest: scans.update([source.name]) or probe.probe(source, *rest)
    )
    dataset = write_without_ray(tmp_path / "list.txt", tmp_path / "out", size=32, sequence_length=2)
    assert list(scans.values()) == [1]
    assert np.array_equal([numbers_in(clip.frames) for clip in dataset], np.arange(100)[:, None] + (0, 1))

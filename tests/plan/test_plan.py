"""The pure parts: the documented examples, and seeded sweeps."""

import random
from fractions import Fraction
from itertools import pairwise
from math import floor

import numpy as np
import pytest

from vidray.plan.batches import plain_epoch
from vidray.plan.entry import Entry
from vidray.plan.geometry import Orientation, Shape, plan_axes, plan_canvas
from vidray.plan.resources import LaneCounts, Node, Pool, plan_lanes, plan_pool, plan_processes, plan_readers
from vidray.plan.sampling import sample_clips
from vidray.plan.timeline import build_timeline
from vidray.plan.units import MAX_BLOCKS, as_blocks, heaviest_first, unit_bounds
from vidray.settings import parse_settings


def timeline_of(pts, tick=Fraction(1, 10), last_duration=1):
    return build_timeline(list(pts), last_duration, tick, 1 / tick)


def sample(frames=10, start=None, end=None, source="a.mp4", timeline=None, **options):
    clips = parse_settings(options).clips
    return sample_clips(timeline or timeline_of(range(frames)), Entry(source, start, end), clips.sampling, clips.ranges)


def written(clips):
    return ", ".join(" ".join(map(str, clip)) for clip in clips)


@pytest.mark.parametrize(
    ("options", "clips"),
    [
        ({"sequence_length": 4}, "0 1 2 3, 4 5 6 7, 8 9 -1 -1"),
        ({"sequence_length": 3, "stride": 2}, "0 2 4, 6 8 -1"),
        ({"sequence_length": 4, "step": 2}, "0 1 2 3, 2 3 4 5, 4 5 6 7, 6 7 8 9, 8 9 -1 -1"),
        ({"sequence_length": 4, "step": 2, "pad": "drop"}, "0 1 2 3, 2 3 4 5, 4 5 6 7, 6 7 8 9"),
        ({"frames_per_video": 5}, "0 2 5 7 9"),
        ({"frames_per_video": 1}, "5"),
        ({"sequence_length": 3, "clips_per_video": 3}, "0 1 2, 4 5 6, 7 8 9"),
        ({"sequence_length": 3, "clips_per_video": 1}, "4 5 6"),
        ({"sequence_length": 3, "stride": 6, "clips_per_video": 2}, "0 6 -1, 0 6 -1"),
        ({"sequence_length": 4, "fps": 4}, "0 2 5 7"),
        ({"sequence_length": 3, "fps": 20, "step": 9}, "0 0 1, 4 5 5, 9 9 -1"),
        ({"sequence_length": 3, "start": 0.25, "end": 0.6}, "3 4 5"),
        ({"sequence_length": 4, "start": 0.25, "end": 0.6, "include_preceding_frame": True}, "2 3 4 5"),
        ({"sequence_length": 3, "start": 0.3, "end": 0.6, "include_preceding_frame": True}, "3 4 5"),
        ({"sequence_length": 3, "start": -0.3, "end": 0}, "7 8 9"),
        ({"sequence_length": 3, "start": 4, "end": -3, "range_unit": "frames"}, "4 5 6"),
        ({"sequence_length": 2, "start": 0.45, "end": 0.9, "fps": 4}, "4 7"),
    ],
)
def test_clips(options, clips):
    assert written(sample(**options).frame_numbers) == clips


@pytest.mark.parametrize(
    ("pad", "shown"),
    [
        ("zeros", "0 1 2 -1 -1 -1 -1"),
        ("edge", "0 1 2 2 2 2 2"),
        ("reflect", "0 1 2 1 0 1 2"),
        ("loop", "0 1 2 0 1 2 0"),
    ],
)
def test_padding(pad, shown):
    result = sample(3, sequence_length=7, pad=pad)
    assert (written(result.shown), written(result.frame_numbers)) == (shown, "0 1 2 -1 -1 -1 -1")


@pytest.mark.parametrize(("options", "why"), [({"pad": "drop"}, "too short"), ({"start": 5}, "holds no frame")])
def test_an_empty_sample_says_why(options, why):
    assert len(result := sample(**options)) == 0
    assert why in result.why_empty


def test_fps_does_not_drift():
    timeline = timeline_of(range(0, 1001 * 200_000, 1001), Fraction(1, 30000), 1001)
    result = sample(timeline=timeline, fps="10000/1001", sequence_length=1)
    assert result.frame_numbers.ravel().tolist() == list(range(0, 200_000, 3))


def test_random_clips_depend_on_the_seed_and_the_entry_alone():
    def starts(**changes):
        return sample(1000, **{"clips_per_video": 5, "seed": 0, **changes}).frame_numbers[:, 0].tolist()

    assert starts() == starts(size=9) == sorted(set(starts()))
    assert starts() != starts(seed=1)
    assert starts() != starts(source="b.mp4")


@pytest.mark.parametrize("seed", range(10))
def test_sampling_agrees_with_a_plain_loop(seed):
    draw = random.Random(seed)
    for _ in range(100):
        ticks = np.cumsum([0, *draw.choices([1, 1, 2, 7], k=draw.randint(0, 40))]).tolist()
        times, duration = [Fraction(tick, 10) for tick in ticks], Fraction(ticks[-1] + 1, 10)
        start, length, step = Fraction(draw.randint(0, 50), 20), draw.randint(1, 6), draw.choice([None, 1, 4])
        end = start + Fraction(draw.randint(1, 150), 20)
        fps, pad = draw.choice([None, Fraction(3), Fraction(25, 2)]), draw.choice(["zeros", "drop"])
        stride = 1 if fps else draw.randint(1, 4)
        row = [number for number, time in enumerate(times) if start <= time < end]
        if fps:
            moments = [start + k / fps for k in range(200) if start + k / fps < min(end, duration)]
            row = [sum(time <= moment for time in times) - 1 for moment in moments]
        clips = [row[first::stride][:length] for first in range(0, len(row), step or length * stride)]
        expected = [clip + [-1] * (length - len(clip)) for clip in clips if pad != "drop" or len(clip) == length]
        options = {"sequence_length": length, "stride": stride, "step": step, "fps": fps, "pad": pad}
        result = sample(0, float(start), float(end), timeline=timeline_of(ticks), **options)
        assert result.frame_numbers.tolist() == expected


@pytest.mark.parametrize(
    ("pts", "seconds"),
    [
        ([80, 81, 85], [0, 0.1, 0.5]),
        ([None, None, None], [0, 0.1, 0.2]),
        ([0, None, None, 6, 8], [0, 0.2, 0.4, 0.6, 0.8]),
        ([0, 0, 2, 2, 4], [0, 0.1, 0.2, 0.3, 0.4]),
        ([0, 2, 1, 5], [0, 0.1, 0.2, 0.5]),
        ([50, 52, 54, 0, 2], [0, 0.2, 0.4, 0.6, 0.8]),
    ],
)
def test_timestamp_repair(pts, seconds):
    assert timeline_of(pts).timestamps(np.arange(len(pts))).tolist() == pytest.approx(seconds)


@pytest.mark.parametrize("seed", range(10))
def test_any_pts_give_strictly_rising_timestamps(seed):
    draw = random.Random(seed)
    for _ in range(200):
        pts = np.cumsum(draw.choices([0, 1, 1, 1, 3, -2, -500, 900], k=draw.randint(1, 60))).tolist()
        timeline = timeline_of([None if draw.random() < seed / 10 else value for value in pts])
        times = [timeline.time_of(number) for number in range(len(pts) + 1)]
        assert times[0] == 0
        assert all(a < b for a, b in pairwise(times))
        assert [timeline.on_display(time) for time in times[:-1]] == list(range(len(pts)))


def test_1080p_at_short_side_256():
    assert plan_canvas(Shape(1920, 1080), Entry(""), parse_settings({"short_side": 256}).clips.geometry).size == (
        455,
        256,
    )


@pytest.mark.parametrize("seed", range(10))
def test_geometry_keeps_the_aspect(seed):
    draw = random.Random(seed)
    for _ in range(60):
        turn = Orientation(*(draw.random() < 0.5 for _ in range(3)))
        shape = Shape(draw.randint(20, 900), draw.randint(20, 900), draw.choice([Fraction(1), Fraction(4, 3)]), turn)
        aspect = (shape.width * shape.pixel_aspect / shape.height) ** (-1 if turn.transpose else 1)
        side = draw.randint(1, 200)
        width, height = plan_canvas(shape, Entry(""), parse_settings({"short_side": side}).clips.geometry).size
        long = floor(side * max(aspect, 1 / aspect) + Fraction(1, 2))
        assert (width, height) == ((long, side) if aspect >= 1 else (side, long))

        fit, roi = draw.choice(["stretch", "crop", "pad"]), draw.choice([None, "0.1,0.3,0.5,0.7"])
        settings = parse_settings({"size": (side, draw.randint(1, 200)), "fit": fit, "roi": roi})
        axes = plan_axes(shape, plan_canvas(shape, Entry(""), settings.clips.geometry))
        assert tuple(axis.output for axis in axes) == settings.clips.geometry.size
        assert any(a.resized == a.output for a in axes)
        for axis in axes:
            assert axis.resized <= axis.output if fit == "pad" else axis.resized >= axis.output


def test_ranks_are_sharded_as_dali_does():
    ranks = [written(plain_epoch(10, 3, rank, 3, True, None).clips.reshape(-1, 3)) for rank in range(3)]
    assert ranks == ["0 1 2, 2 2 2", "3 4 5, 5 5 5", "6 7 8, 9 9 9"]
    assert plain_epoch(2, 2, 0, 3, True, None).clips.tolist() == [1, 1]


@pytest.mark.parametrize(("multiple", "limit"), [(8, 512), (100, 512), (1000, 512), (1, 64)])
@pytest.mark.parametrize("count", [1, 7, 1000, 6_000_000])
def test_units_cover_the_inputs_and_stay_small(count, multiple, limit):
    bounds = unit_bounds(np.zeros(count, np.int64), multiple, limit=limit)
    assert (bounds[0], bounds[-1]) == (0, count)
    assert 0 < np.diff(bounds).min() <= np.diff(bounds).max() <= limit
    assert min(count, 4) <= len(bounds) - 1


@pytest.mark.parametrize("count", [5, MAX_BLOCKS + 1, 100_000])
def test_blocks_are_few_and_the_last_are_small(count):
    blocks = as_blocks([[unit] for unit in range(count)])
    assert [unit for block in blocks for unit in block] == list(range(count))
    assert len(blocks) <= MAX_BLOCKS
    assert len(blocks[-1]) == 1
    assert max(map(len, blocks)) <= 2 * count // MAX_BLOCKS + 1


def test_unlike_nodes_each_get_the_actors_that_fit_them():
    large, small = Node(128, 8), Node(4, 1)
    pool = plan_pool([large] * 8 + [small], True, 100_000, None, False, free_gpu_bytes=80e9)
    assert (pool.size, pool.cores, pool.gpus) == (1024 + 4, 1, 1 / 16)
    assert pool.fitted_to(large) == pool
    assert (pool.fitted_to(small).gpus, pool.fitted_to(small).gpu_bytes) == (1 / 4, 4 * pool.gpu_bytes)
    assert plan_pool([large, small], True, 9, None, False).gpus == 1  # few units still reach every card


def test_a_model_that_takes_many_calls_gets_as_many_units():
    at_once = [
        plan_pool([Node(2, 0)], False, 1000, None, False, model_calls=calls).units_at_once for calls in (1, 16, 999)
    ]
    assert at_once == [2, 8, 16]


def test_the_last_units_are_small_and_go_last():
    sizes = np.full(10_000, 10**6)
    bounds = unit_bounds(sizes, 8)
    videos = np.diff(bounds)[heaviest_first(dict(enumerate(np.add.reduceat(sizes, bounds[:-1]))))].tolist()
    assert videos == [56] * 171 + [8] * 53


@pytest.mark.parametrize(("file_bytes", "videos"), [(0, 64), (10**6, 64), (200_000, 160), (40_000, 240)])
def test_units_of_small_files_hold_more_of_them(file_bytes, videos):
    assert unit_bounds(np.full(220_000, file_bytes), 8)[1] == videos


def test_long_files_get_their_own_units_and_go_first():
    sizes = np.full(400, 10**6)
    sizes[333] = 5 * 10**9
    bounds = unit_bounds(sizes, 8)
    first = heaviest_first(dict(enumerate(np.add.reduceat(sizes, bounds[:-1]))))[0]
    assert bounds[first : first + 2] == [333, 334]


def test_pools_fill_the_cluster():
    nodes = [Node(2, 0), Node(16, 1), Node(64, 4)]
    pool = plan_pool(nodes, True, 1000, None, False)
    assert (pool.size, pool.gpus) == (80, 0.0625)
    assert plan_pool(nodes, True, 5, None, False).gpus == 1  # few units still reach every card
    assert plan_lanes(nodes[1], pool, 7, 0).helpers == 0
    assert plan_lanes(nodes[1], pool, 7, None) == LaneCounts(2, 1, 1, lacks_cores=True)
    assert plan_lanes(nodes[1], pool, 2, None) == LaneCounts(1, 1, helpers=1, lacks_cores=False)
    assert not plan_lanes(nodes[1], pool, 7, 16).lacks_cores
    alone = plan_pool(nodes[1:2], True, 1, None, False)
    assert plan_lanes(nodes[1], alone, 7, None) == LaneCounts(14, 16, 6, lacks_cores=True)
    for cores in (1, 2, 6, 7, 16):
        pool = plan_pool([Node(cores, 0)], False, 1000, None, False)
        assert cores - 1 <= pool.size * pool.cores <= cores
    assert plan_pool([Node(16, 0)], False, 1, None, False).cores == 16


@pytest.mark.parametrize(("free_gigabytes", "actors"), [(80, 16), (15, 15), (8, 8), (2, 2), (0.3, 1)])
def test_a_pool_fits_the_cards_free_memory(free_gigabytes, actors):
    node = Node(16, 1)
    pool = plan_pool([node], True, 1000, None, False, free_gpu_bytes=free_gigabytes * 1e9)
    assert pool.size == actors
    assert pool.size * pool.gpu_bytes <= free_gigabytes * 1e9
    assert plan_lanes(node, pool, 7, None).decoder_bytes < pool.gpu_bytes


def test_a_crew_on_a_gpu_is_large_only_for_small_files_and_a_large_card():
    cases = [(16, 5e6, 80e9), (32, 1e5, 140e9), (16, 1e5, 80e9), (16, 1e5, 15e9), (6, 1e5, 80e9), (2, 5e6, 80e9)]
    assert [plan_processes(cores, True, size, free) for cores, size, free in cases] == [4, 16, 13, 4, 6, 2]
    assert plan_processes(16, on_gpu=False) == 16


def test_readers_claim_half_and_bound_a_cards_decoders():
    for cores in (2, 8, 16, 96):
        pool = plan_readers([Node(cores, 1)], True, 1000, None)
        assert pool.size * pool.gpus * pool.share == 0.5
        assert 14 <= pool.size * plan_lanes(Node(cores, 1), pool, 7, None).nvdec <= 32
    pool = plan_readers([Node(16, 0)], False, 1000, None)
    assert pool.size * pool.cores * pool.share == 8


@pytest.mark.parametrize("units", range(4, 70))
def test_every_gpu_gets_the_same_number_of_actors(units):
    pool = plan_pool([Node(32, 2), Node(32, 2)], True, units, None, False)
    assert pool.size == 4 * int(1 / pool.gpus)
    assert pool.units_at_once == 1 or units > pool.size


def test_actors_fit_the_nodes_that_will_come():
    head, small = Node(0, 0), [Node(2, 0)] * 3
    for units in (1, 3, 100):
        assert 0 < plan_pool([head], False, units, None, True, small).cores <= 2
        assert 0 < plan_pool([Node(16, 0)], False, units, None, True, small).cores <= 2
        assert plan_pool([head], False, units, None, True).cores == 1
    assert plan_pool([head], True, 4, None, True, [Node(8, 1)] * 4) == Pool(4, 4, 0, 1)

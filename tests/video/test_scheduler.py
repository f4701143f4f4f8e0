"""Which lane takes which task, and which decoder. The lanes here decode nothing."""

import itertools
import threading
from types import SimpleNamespace

import pytest

from vidray.plan.geometry import Shape
from vidray.plan.resources import LaneCounts, plan_process_lanes
from vidray.video import scheduler
from vidray.video.cuda import reuse
from vidray.video.cuda.nvdec.paths import DirectPicture, LibraryPicture


def video(bit_exact=True, obstacle=None, bytes_per_pixel=0.01, side=500, codec="h264", priority=0, may_end=None):
    return SimpleNamespace(
        source=object(),
        is_bit_exact=bit_exact,
        stream=SimpleNamespace(codec=codec, look=SimpleNamespace(shape=Shape(side, side))),
        obstacle=obstacle,
        bytes_per_pixel=bytes_per_pixel,
        priority=priority,
        may_end=may_end,
    )


class Card:
    """Schedulers whose tasks do not end before `finish`, or before their video's own event."""

    def __init__(self):
        self.schedulers, self.futures, self.done = [], [], []
        self.may_end, self.own_events = threading.Event(), set()

    def lane(self, *_):
        def chunks(task, use_nvdec):
            lane.decoder_name = "nvdec" if use_nvdec else "cpu"
            (task.video.may_end or self.may_end).wait()
            self.done.append(task.video)
            yield from ()

        lane = SimpleNamespace(chunks=chunks)
        return lane

    def start(self, counts):
        self.schedulers.append(scheduler.Scheduler(0, counts))
        return self.schedulers[-1]

    def submit(self, lanes, videos):
        """How many more lanes are taken."""
        waiting = len(lanes._waiting)
        self.own_events |= {video.may_end for video in videos if video.may_end}
        for video in videos:
            task = SimpleNamespace(video=video, bytes_per_pixel=video.bytes_per_pixel, needs_cores=False)
            self.futures.append(lanes.submit(task, None, video.priority))
        return waiting + len(videos) - len(lanes._waiting)

    def finish(self):
        """Each task's decoder."""
        for event in (self.may_end, *self.own_events):
            event.set()
        decoders = [future.result(60) for future in self.futures]
        while self.schedulers:
            self.schedulers.pop().close()
        return decoders


@pytest.fixture
def card(monkeypatch):
    card = Card()
    monkeypatch.setattr(scheduler, "open_nvdec", lambda *_: None)
    monkeypatch.setattr(scheduler, "Lane", card.lane)
    monkeypatch.setattr(scheduler, "why_not_nvdec", lambda video, gpu: video.obstacle)
    yield card
    card.finish()


@pytest.mark.parametrize(("tasks", "helped"), [(4, 0), (12, 0), (13, 1), (30, 2)])
def test_cores_help_only_while_nvdec_has_a_backlog(tasks, helped, card):
    assert card.submit(card.start(LaneCounts(4, 3, 2)), [video() for _ in range(tasks)]) == 4 + helped
    decoders = card.finish()
    assert decoders[: 4 + helped] == ["nvdec"] * 4 + ["cpu"] * helped
    assert set(decoders[-8:]) == {"nvdec"}


def test_a_core_takes_the_waiting_task_with_the_fewest_bits(card):
    card.submit(card.start(LaneCounts(1, 1, 1)), [video(bytes_per_pixel=n) for n in (0.001, 0.03, 0.01, 0.02)])
    assert card.finish() == ["nvdec", "nvdec", "cpu", "nvdec"]


@pytest.mark.parametrize("unrewarding", [{"side": 387}, {"codec": "hevc"}])
def test_scarce_cores_leave_small_frames_and_hevc_to_nvdec(unrewarding, card):
    lanes = card.start(LaneCounts(1, 2, 2, lacks_cores=True))
    card.submit(lanes, [video(**unrewarding) for _ in range(6)] + [video(side=388)])
    assert card.finish() == ["nvdec"] * 6 + ["cpu"]


def test_helpers_leave_large_frames_to_nvdec_where_batches_would_wait_for_them(card):
    lanes = card.start(plan_process_lanes(cores=2, processes=1, engines=1, fills_batches=True))
    card.submit(lanes, [video(side=720) for _ in range(9)] + [video(side=600)])
    assert card.finish() == ["nvdec"] * 9 + ["cpu"]


def test_a_pools_process_with_one_core_keeps_it_for_probing(card):
    card.submit(card.start(plan_process_lanes(cores=4, processes=4, engines=7)), [video(side=600) for _ in range(20)])
    assert set(card.finish()) == {"nvdec"}


def test_while_the_gpu_is_spared_nvdec_takes_only_the_largest_frames_that_cores_have_no_time_for(card):
    lanes = card.start(LaneCounts(2, 1, 1, lacks_cores=True))
    lanes.spares_gpu = True
    assert card.submit(lanes, [video(side=1000), video(side=900)]) == 1
    assert card.submit(lanes, [video(side=100), video(side=200)]) == 2
    assert card.finish() == ["cpu", "nvdec", "cpu", "nvdec"]


@pytest.mark.parametrize("heavy", [{"side": 1500}, {"codec": "hevc"}, {"bit_exact": False}])
def test_a_spared_gpu_keeps_what_a_core_would_decode_slowly_or_differently(heavy, card):
    lanes = card.start(LaneCounts(1, 1, 1))
    lanes.spares_gpu = True
    card.submit(lanes, [video(**heavy)])
    assert card.finish() == ["nvdec"]


def test_load_never_moves_a_codec_that_rounds_differently(card):
    videos = [video(bit_exact=False) for _ in range(9)] + [video(obstacle="interlaced")]
    assert card.submit(card.start(LaneCounts(2, 2, 2)), videos) == 3
    assert card.finish() == ["nvdec"] * 9 + ["cpu"]


def test_the_older_unit_goes_first_and_keeps_its_order(card):
    videos = [video(obstacle="no GPU", priority=priority) for priority in (2, 2, 1, 2, 1)]
    card.submit(card.start(LaneCounts(0, 1, 0)), videos)
    card.finish()
    assert [done.source for done in card.done] == [videos[index].source for index in (0, 2, 4, 1, 3)]


@pytest.mark.parametrize(
    ("older", "obstacle", "own", "in_the_way"),
    [(0, None, 4, 0), (0, None, 5, 5), (4, None, 1, 0), (5, None, 1, 5), (9, None, 0, 0), (9, "interlaced", 4, 0)],
)
def test_a_unit_plans_only_as_far_as_older_ones_leave_nvdec_room(older, obstacle, own, in_the_way, card):
    lanes = card.start(LaneCounts(1, 1, 0))
    card.submit(
        lanes, [video(obstacle=obstacle, priority=1)] * older + [video(priority=2)] * own + [video(priority=3)] * 9
    )
    assert lanes.has_room(own, 2) == (not in_the_way)


@pytest.fixture
def pool(monkeypatch):
    """`pool.made` lists the size for which each decoder was made."""
    made = []
    pool = reuse.DecoderPool(2, lambda picture, room: (made.append(picture.size) or len(made), room))
    pool.made = made
    return pool


@pytest.mark.parametrize(
    ("codec", "sizes", "made_by_library", "made_directly"),
    [
        ("h264", [(1280, 720), (406, 720), (1920, 1080), (720, 1280)] * 3, [(1280, 720)], [(1280, 720)]),
        ("h264", [(320, 226), (320, 238), (320, 226), (640, 360)], [(320, 226), (320, 238)], [(320, 226)]),
        ("h264", [(640, 360), (3840, 2160), (2560, 1440)], [(640, 360), (3840, 2160)], [(640, 360), (3840, 2160)]),
        ("vp9", [(427, 240), (320, 240), (427, 240), (426, 240)] * 3, [(427, 240), (320, 240)], [(427, 240)]),
        ("mjpeg", [(720, 576), (720, 480)] * 3, [(720, 576), (720, 480)], [(720, 576)]),
    ],
)
@pytest.mark.parametrize("is_direct", [False, True])
def test_a_decoder_is_reused_wherever_it_stays_exact(codec, sizes, made_by_library, made_directly, is_direct, pool):
    stream_format = (codec, "420", 8)
    for size in sizes:
        blocks = (-(-size[0] // 16), -(-size[1] // 16)) if codec == "h264" else None
        with pool.lend(
            DirectPicture(stream_format, size) if is_direct else LibraryPicture(stream_format, size, blocks)
        ):
            pass
    assert pool.made == (made_directly if is_direct else made_by_library)


def test_a_lane_waits_a_little_for_a_busy_decoder_and_a_failed_one_is_dropped(pool, monkeypatch):
    picture = DirectPicture(("h264", "420", 8), (64, 64))
    monkeypatch.setattr(reuse, "PATIENCE_SECONDS", 60)
    loan = pool.lend(picture)
    loan.__enter__()
    threading.Timer(0.05, loan.__exit__, [None] * 3).start()
    with pool.lend(picture) as first:
        monkeypatch.setattr(reuse, "PATIENCE_SECONDS", 0)
        with pytest.raises(KeyError), pool.lend(picture) as second:
            raise KeyError
        with pool.lend(picture) as third:
            assert (first, second, third) == (1, 2, 3)


def test_decoders_stay_within_their_memory_and_shrink_when_the_card_is_full(monkeypatch):
    monkeypatch.setattr(reuse, "PATIENCE_SECONDS", 0)
    phone, small = DirectPicture(("hevc", "420", 10), (3840, 2160)), DirectPicture(("h264", "420", 8), (640, 360))
    numbers = itertools.count(1)
    pool = reuse.DecoderPool(4, lambda picture, room: (next(numbers), room), most_bytes=550e6)

    def second_beside(picture):
        """Which decoder a second lane gets, when the first gives its own back a little later."""
        loan = pool.lend(picture)
        first = loan.__enter__()
        giving_back = threading.Timer(0.1, loan.__exit__, [None] * 3)
        giving_back.start()
        with pool.lend(picture) as second:
            giving_back.join()
            return first, second

    assert second_beside(small) == (1, 2)
    assert second_beside(phone) == (3, 3)  # the small ones gave way, and there is no room for another
    with pool.lend(small) as first, pytest.raises(reuse.GpuFull) as full, pool.lend(small):
        raise reuse.GpuFull
    assert full.value.has_made_room
    assert second_beside(small) == (first, first)
    with pytest.raises(reuse.GpuFull) as full, pool.lend(small):
        raise reuse.GpuFull
    assert not full.value.has_made_room

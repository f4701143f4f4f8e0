"""Which lane takes which task. The lanes here decode nothing."""

import threading
import uuid
from types import SimpleNamespace

import pytest
from support.jobs import wait_until

from vidray.plan.geometry import Shape
from vidray.plan.resources import LaneCounts
from vidray.settings import Settings
from vidray.video import engine
from vidray.video.reserve import HOLDERS_MOST


def video(bit_exact=True, obstacle=None, bytes_per_pixel=0.01, side=500, rank=0, may_end=None):
    return SimpleNamespace(
        source=object(),
        index=SimpleNamespace(syntax=SimpleNamespace(bit_exact=bit_exact)),
        stream=SimpleNamespace(look=SimpleNamespace(shape=Shape(side, side))),
        obstacle=obstacle,
        bytes_per_pixel=bytes_per_pixel,
        rank=rank,
        may_end=may_end,
    )


class Card:
    """Engines whose tasks do not end before `finish`, or before their video's own event."""

    def __init__(self):
        self.engines, self.futures, self.done, self.rested = [], [], [], []
        self.may_end, self.own_events = threading.Event(), set()

    def lane(self, *_):
        def chunks(task, use_nvdec):
            (task.video.may_end or self.may_end).wait()
            self.done.append(task.video)
            return []

        return SimpleNamespace(chunks=chunks, close_decoders=lambda: self.rested.append(threading.get_ident()))

    def start(self, counts):
        self.engines.append(engine.Engine(Settings(), 0, counts))
        return self.engines[-1]

    def submit(self, lanes, videos):
        """How many more lanes are taken."""
        waiting = len(lanes._waiting)
        self.own_events |= {video.may_end for video in videos if video.may_end}
        for video in videos:
            task = SimpleNamespace(video=video, bytes_per_pixel=video.bytes_per_pixel)
            self.futures.append(lanes.submit(task, None, video.rank))
        return waiting + len(videos) - len(lanes._waiting)

    def finish(self):
        """Each task's decoder."""
        for event in (self.may_end, *self.own_events):
            event.set()
        decoders = [future.result(60) for future in self.futures]
        while self.engines:
            self.engines.pop().close()
        return decoders


@pytest.fixture
def card(monkeypatch):
    card = Card()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", uuid.uuid4().hex)
    monkeypatch.setattr(engine, "Lane", card.lane)
    monkeypatch.setattr(engine, "why_not_nvdec", lambda video, gpu: video.obstacle)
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


def test_scarce_cores_leave_small_frames_to_nvdec(card):
    lanes = card.start(LaneCounts(1, 2, 2, least_helped_pixels=100 * 100))
    card.submit(lanes, [video(side=99) for _ in range(6)] + [video(side=100)])
    assert card.finish() == ["nvdec"] * 6 + ["cpu"]


def test_load_never_moves_a_codec_that_rounds_differently(card):
    videos = [video(bit_exact=False) for _ in range(9)] + [video(obstacle="interlaced")]
    assert card.submit(card.start(LaneCounts(2, 2, 2)), videos) == 3
    assert card.finish() == ["nvdec"] * 9 + ["cpu"]


def test_the_older_unit_goes_first_and_keeps_its_order(card):
    videos = [video(obstacle="no GPU", rank=rank) for rank in (2, 2, 1, 2, 1)]
    card.submit(card.start(LaneCounts(0, 1, 0)), videos)
    card.finish()
    assert [done.source for done in card.done] == [videos[index].source for index in (0, 2, 4, 1, 3)]


@pytest.mark.parametrize(
    ("older", "obstacle", "own", "in_the_way"),
    [(0, None, 4, 0), (0, None, 5, 5), (4, None, 1, 0), (5, None, 1, 5), (9, None, 0, 0), (9, "interlaced", 4, 0)],
)
def test_a_unit_plans_only_as_far_as_older_ones_leave_nvdec_room(older, obstacle, own, in_the_way, card):
    lanes = card.start(LaneCounts(1, 1, 0))
    card.submit(lanes, [video(obstacle=obstacle, rank=1)] * older + [video(rank=2)] * own + [video(rank=3)] * 9)
    assert len(lanes.in_the_way(card.futures[older : older + own], 2)) == in_the_way


@pytest.mark.parametrize(("videos", "lanes"), [(1, 8), (2, 2)])
def test_the_reserve_is_for_an_actor_busy_with_one_long_video(videos, lanes, card):
    assert card.submit(card.start(LaneCounts(2, 1, 0, reserve=6)), [video() for _ in range(videos)] * 60) == lanes
    assert set(card.finish()) == {"nvdec"}


@pytest.mark.parametrize(("sides", "lanes"), [([387] * 9, 4), ([388] * 9, 2), ([388] * 8 + [387], 3)])
def test_small_frames_may_always_use_part_of_the_reserve(sides, lanes, card):
    actors = [card.start(LaneCounts(2, 1, 0, reserve=6, small_frame_reserve=2)) for _ in range(HOLDERS_MOST + 1)]
    assert {card.submit(actor, [video(side=side) for side in sides]) for actor in actors} == {lanes}
    assert set(card.finish()) == {"nvdec"}


def test_few_actors_on_a_card_open_their_reserve_and_they_pass_it_on(card):
    actors, long = [card.start(LaneCounts(2, 1, 0, reserve=6)) for _ in range(HOLDERS_MOST + 1)], video()
    first = video(may_end=threading.Event())
    taken = [card.submit(actors[0], [first] * 60), *(card.submit(actor, [long] * 60) for actor in actors[1:])]
    assert taken == [8] * HOLDERS_MOST + [2]
    actors[0].rest_reserve()
    assert card.submit(actors[-1], [long]) == 0  # the first one's lanes are at work, and still hold their memory
    first.may_end.set()
    assert wait_until(lambda: card.submit(actors[-1], [long]), seconds=30) == 6
    card.finish()
    assert len(set(card.rested)) == len(card.rested) == 6

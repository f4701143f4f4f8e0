"""Which worker gets which order."""

from types import SimpleNamespace

import pytest

from vidray.loader.dealer import Dealer


class Inboxes(list):
    """In the place of a crew: the positions that each worker has been sent, and has not answered."""

    def backlog(self, worker):
        return len(self[worker])

    def send(self, worker, position, order):
        self[worker].append(position)


def deal(dealer, inboxes, video_ids, folder="/videos"):
    for inbox in inboxes:
        inbox.clear()
    for position, video_id in enumerate(video_ids):
        dealer.add(SimpleNamespace(position=position, video_id=video_id, uri=f"{folder}/{video_id}.mp4"))
    dealer.deal()
    return inboxes


def test_a_file_goes_back_to_the_worker_that_probed_it():
    inboxes = Inboxes([[], []])
    dealer = Dealer(inboxes, orders_at_once=1, entries=100)
    assert deal(dealer, inboxes, [0, 1, 2, 3]) == [[0, 2], [1, 3]]
    assert deal(dealer, inboxes, [3, 1, 2, 0]) == [[2, 3], [0, 1]]


def test_a_worker_is_given_little_more_than_it_can_start_on():
    inboxes = Inboxes([[], []])
    dealer = Dealer(inboxes, orders_at_once=1, entries=100)
    assert deal(dealer, inboxes, range(20)) == [[0, 2, 4], [1, 3, 5]]
    inboxes[1].clear()
    dealer.deal()
    assert inboxes == [[0, 2, 4], [6, 7, 8]]


@pytest.mark.parametrize(("folder", "expected"), [("/videos", [[0], [1]]), ("s3://bucket", [[0, 1], []])])
def test_an_idle_worker_takes_anothers_local_files_and_leaves_remote_ones(folder, expected):
    inboxes = Inboxes([[], []])
    dealer = Dealer(inboxes, orders_at_once=1, entries=100)
    deal(dealer, inboxes, [0, 1, 2, 3], folder)
    assert deal(dealer, inboxes, [0, 2], folder) == expected

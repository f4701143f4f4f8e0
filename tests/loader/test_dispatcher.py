"""Which worker gets which request."""

from types import SimpleNamespace

import numpy as np
import pytest

from vidray.loader.dispatcher import Dispatcher


class Inboxes(list):
    """In the place of a pool: the positions that each worker has been sent, and has not answered."""

    def backlog(self, worker):
        return len(self[worker])

    def send(self, worker, position, request):
        self[worker].append(position)


def dispatch(dispatcher, inboxes, video_ids, folder="/videos"):
    for inbox in inboxes:
        inbox.clear()
    for position, video_id in enumerate(video_ids):
        dispatcher.add(SimpleNamespace(position=position, video_id=video_id, uri=f"{folder}/{video_id}.mp4"))
    dispatcher.dispatch()
    return inboxes


def test_a_file_goes_back_to_the_worker_that_probed_it():
    inboxes = Inboxes([[], []])
    dispatcher = Dispatcher(inboxes, requests_at_once=1, file_ids=np.arange(100))
    assert dispatch(dispatcher, inboxes, [0, 1, 2, 3]) == [[0, 2], [1, 3]]
    assert dispatch(dispatcher, inboxes, [3, 1, 2, 0]) == [[2, 3], [0, 1]]


def test_a_worker_is_given_little_more_than_it_can_start_on():
    inboxes = Inboxes([[], []])
    dispatcher = Dispatcher(inboxes, requests_at_once=1, file_ids=np.arange(100))
    assert dispatch(dispatcher, inboxes, range(20)) == [[0, 2, 4], [1, 3, 5]]
    inboxes[1].clear()
    dispatcher.dispatch()
    assert inboxes == [[0, 2, 4], [6, 7, 8]]


@pytest.mark.parametrize(("folder", "expected"), [("/videos", [[0], [1]]), ("s3://bucket", [[0, 1], []])])
def test_an_idle_worker_takes_anothers_local_files_and_leaves_remote_ones(folder, expected):
    inboxes = Inboxes([[], []])
    dispatcher = Dispatcher(inboxes, requests_at_once=1, file_ids=np.arange(100))
    dispatch(dispatcher, inboxes, [0, 1, 2, 3], folder)
    assert dispatch(dispatcher, inboxes, [0, 2], folder) == expected


def test_the_entries_of_one_file_go_to_one_worker():
    inboxes = Inboxes([[], []])
    dispatcher = Dispatcher(inboxes, requests_at_once=1, file_ids=np.arange(100) // 3)
    assert dispatch(dispatcher, inboxes, range(6)) == [[0, 1, 2], [3, 4, 5]]
    assert dispatch(dispatcher, inboxes, [5, 2, 4, 1]) == [[1, 3], [0, 2]]

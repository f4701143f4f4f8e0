"""vidray.models:Caption, through the real openai package."""

import pytest
from support.chat_server import chat_server, numbers_shown
from support.jobs import write_without_ray

import vidray
from vidray import models
from vidray.storage import location

KEY = "sk-a-key-that-must-not-leak"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(location, "_OUTAGE_POLL_SECONDS", 0.05)
    monkeypatch.setattr(models, "_RETRIES", 1)
    with chat_server() as running:
        yield running


@pytest.fixture
def caption(server, folder, tmp_path):
    """Of a video of 20 frames, in clips of 8."""

    def run(model_option=(), **options):
        model_option = {"url": server.url, "name": "tiny", **dict(model_option)}
        options = {"model": "vidray.models:Caption", "sequence_length": 8, "size": 64, "frames": False, **options}
        return write_without_ray(folder / "cat/1.mp4", tmp_path, model_option=model_option, **options)

    return run


def captions(dataset):
    return [clip.fields["caption"] for clip in dataset]


EXPECTED = [f"frames {list(range(first, min(first + 8, 20)))}" for first in (0, 8, 16)]


@pytest.mark.parametrize("pixels", [{}, {"layout": "CTHW", "dtype": "float16", "normalize": True, "mean": 0.5}])
def test_it_sends_the_real_frames_after_their_times_and_stores_no_key(pixels, device, caption, server, tmp_path):
    dataset = caption({"prompt": "What?", "max_tokens": 9}, device=device, **pixels)
    assert captions(dataset) == EXPECTED
    (last,) = (request for request in server.requests if numbers_shown(request)[0] == 16)
    assert (last["model"], last["temperature"], last["max_tokens"]) == ("tiny", 0, 9)
    texts = [part.get("text") for part in last["messages"][0]["content"]]
    assert texts == ["At 0.00 s:", None, "At 0.04 s:", None, "At 0.08 s:", None, "At 0.12 s:", None, "What?"]
    assert server.keys == {f"Bearer {KEY}"}
    assert dataset.settings["model_option"] == {"name": "tiny", "prompt": "What?", "max_tokens": 9}
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert EXPECTED[1] in dataset._repr_html_()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(("", "stop"), "is empty"), (("A do", "length"), "cut off at max_tokens=512"), (400, "400"), (500, "500")],
)
def test_a_bad_answer_costs_only_its_clip(fault, cause, caption, server, capsys):
    server.fault = lambda numbers: fault if numbers[0] == 8 else None
    dataset = caption()
    (video,) = dataset.videos.to_pylist()
    assert captions(dataset) == EXPECTED[::2]
    assert video["status"] == "partial"
    assert cause in video["error"]
    assert KEY not in video["error"] + capsys.readouterr().err
    assert [numbers_shown(request)[0] for request in server.requests].count(0) == 1


@pytest.mark.parametrize(("fault", "failures"), [(429, 1), (503, 20), ("away", 7), (500, 20)])
def test_a_busy_server_is_retried_and_one_that_is_away_is_waited_for(fault, failures, caption, server, capsys):
    server.lists_models = False
    server.fault = lambda _: fault if len(server.requests) <= failures else None
    assert captions(caption({"concurrency": 1})) == EXPECTED
    assert ("Waiting up to 10 minutes" in capsys.readouterr().err) == (failures > 1)


@pytest.mark.parametrize(("fault", "message"), [(401, "refuses"), (404, "refuses"), (503, "does not answer")])
def test_a_refusal_or_a_lasting_outage_stops_the_job_and_it_resumes_elsewhere(
    fault, message, caption, server, monkeypatch
):
    monkeypatch.setattr(location, "OUTAGE_SECONDS", 0.2)
    server.fault = lambda _: fault
    with pytest.raises(vidray.JobError, match=f"the server at {server.url} {message}") as raised:
        caption()
    assert KEY not in str(raised.value)
    with pytest.raises(vidray.UsageError, match="--model-option"):
        caption({"name": "another"})
    with chat_server() as other:
        assert captions(caption({"url": other.url, "concurrency": 3})) == EXPECTED


@pytest.mark.parametrize("batch_size", [1, 8])
def test_so_many_requests_are_open_at_once(batch_size, caption):
    with chat_server(seconds=0.4) as slow:
        assert len(caption({"url": slow.url, "concurrency": 12}, step=1, batch_size=batch_size)) == 20
    assert slow.most_open == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [({"url": "http://127.0.0.1/v1"}, "'name'"), ({"url": "", "name": "", "concurrency": 0}, "concurrency must be")],
)
def test_wrong_options_are_refused_before_any_work(options, message, folder, tmp_path):
    with pytest.raises(vidray.UsageError, match=message):
        vidray.materialize(folder, tmp_path / "out", model="vidray.models:Caption", model_option=options)
    assert not (tmp_path / "out").exists()

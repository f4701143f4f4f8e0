"""The order of an epoch under `weights`, `samples_per_epoch`, `repeats` and `same_shape`. No video is opened."""

import random
from collections import Counter

import numpy as np
import pytest

import vidray


def catalog_rows(draw, count, prefix):
    return [
        {
            **{
                "path": f"/{prefix}/{row}.mp4",
                "source": "",
                "entry_key": "",
                "label": draw.choice("aab"),
                "codec": "h264",
            },
            **{"num_frames": draw.choice([4, 8]), "duration_seconds": 1.0, "pixel_aspect": 1.0, "rotation": 0},
            **{
                "width": draw.choice([64, 128]),
                "height": 64,
                "worth": draw.choice([0.0, 0.5, 1.0, 3.0]) if row else 1.0,
            },
        }
        for row in range(count)
    ]


def epoch_of(loader, epoch):
    loader.set_epoch(epoch)
    return loader.sampler.begin_loop()


def shares_for(weights, inputs):
    rows = [row for own in inputs for row in own]
    if weights == "balanced":
        sizes = Counter(row["label"] for row in rows)
        values = [1 / sizes[row["label"]] for row in rows]
    elif weights == "worth":
        values = [row["worth"] for row in rows]
    else:
        values = [weights[number] / len(own) if weights else 1 for number, own in enumerate(inputs) for _ in own]
    return np.array(values) / sum(values)


@pytest.mark.parametrize("seed", range(60))
def test_shares_coverage_equal_steps_and_resume(seed):
    draw = random.Random(seed)
    inputs = [catalog_rows(draw, draw.randint(1, 25), prefix) for prefix in "xy"]
    rows = [row for own in inputs for row in own]
    weights, repeats, ranks = (
        draw.choice([None, "balanced", "worth", [1, 3]]),
        draw.choice([1, 2, 3]),
        draw.randint(1, 3),
    )
    count = draw.choice([None, draw.randint(1, 90)])
    size = draw.randint(1, 4) * repeats
    options = {"weights": weights, "repeats": repeats, "samples_per_epoch": count and count * repeats, "seed": seed}
    options |= {"shuffle": draw.random() < 0.7, "same_shape": draw.random() < 0.5, "drop_last": draw.random() < 0.25}
    options |= {"max_frames": 8, "overflow": "first", "size": "source", "num_shards": ranks}
    loaders = [vidray.Loader(inputs, size, shard_id=rank, **options) for rank in range(ranks)]
    expected = shares_for(weights, inputs) * (count or len(rows))

    for epoch in range(4):
        plans = [epoch_of(loader, epoch) for loader in loaders]
        assert (
            {len(plan.samples) for plan in plans}
            == {len(loader) * size for loader in loaders}
            == {plans[0].steps * size}
        )
        assert all((plan.samples.reshape(-1, repeats) == plan.samples[::repeats, None]).all() for plan in plans)
        real = [
            pair
            for plan in plans
            for pair in zip(plan.samples[~plan.is_padding], plan.turns[~plan.is_padding], strict=True)
        ]
        assert set(Counter(real).values()) <= {repeats}
        counts = np.bincount([sample for sample, _ in real], minlength=len(rows)) / repeats
        assert (counts < expected + 1 - 1e-9).all()
        if options["drop_last"]:
            assert not any(plan.is_padding.any() for plan in plans)
        else:
            assert (counts > expected - 1 + 1e-9).all()
            assert counts.sum() == (count or len(rows))
        for step in np.hstack([plan.samples.reshape(-1, size) for plan in plans]) if options["same_shape"] else ():
            assert len({(rows[sample]["width"], rows[sample]["num_frames"]) for sample in step}) == 1

    if plans[0].steps:
        step = draw.randrange(plans[0].steps)
        resumed = vidray.Loader(inputs, size, shard_id=0, **options)
        resumed.load_state_dict(loaders[0].state_dict() | {"epoch": 3, "step": step})
        rest = resumed.sampler.begin_loop()
        assert rest.samples.tolist() == plans[0].samples[step * size :].tolist()
        assert rest.turns.tolist() == plans[0].turns[step * size :].tolist()


def test_rounding_is_drawn_anew_and_evens_out():
    rows = catalog_rows(random.Random(0), 20, "x")
    loader = vidray.Loader(rows, 5, weights="balanced", samples_per_epoch=10)
    epochs = [epoch_of(loader, epoch).samples for epoch in range(400)]
    assert {sum(rows[sample]["label"] == "a" for sample in samples) for samples in epochs} == {5}
    assert np.bincount(np.concatenate(epochs)) / 400 == pytest.approx(shares_for("balanced", [rows]) * 10, abs=0.1)


def test_a_state_from_mid_epoch_is_refused_under_other_weights():
    inputs = [catalog_rows(random.Random(0), 9, prefix) for prefix in "xy"]
    state = vidray.Loader(inputs, 2, weights=[1, 2]).state_dict() | {"step": 1}
    with pytest.raises(vidray.UsageError, match="the weights"):
        vidray.Loader(inputs, 2, weights=[1, 3]).load_state_dict(state)

"""The boxes that the crops draw."""

import random

import numpy as np
import pytest

import vidray
from vidray.plan.augment import parse_augment


def boxes(crop, picture, size=(224, 224), count=2000, **options):
    draw, augmentation = random.Random(0).random, parse_augment([crop], size)
    return np.array([[one.roi for one in augmentation.draw(picture, size, draw, **options)] for _ in range(count)])


def test_a_resized_crop_keeps_to_its_bounds_and_uses_them():
    x, y, width, height = boxes(vidray.RandomResizedCrop(), (640, 480))[:, 0].T
    area, ratio = width * height, width * 640 / (height * 480)
    assert (x + width).max() <= 1
    assert (y + height).max() <= 1
    assert x.min() == y.min() == 0
    assert 0.075 < area.min() < 0.085
    assert area.max() > 0.95
    assert (ratio.min(), ratio.max()) == pytest.approx((3 / 4, 4 / 3), abs=0.02)


def test_a_resized_crop_that_cannot_fit_takes_the_centre():
    (box,) = boxes(vidray.RandomResizedCrop(scale=(0.9, 1)), (1200, 90), count=1)[0]
    assert box == pytest.approx([0.45, 0, 0.1, 1], abs=1e-6)


def test_a_random_crop_is_what_resizing_and_cutting_would_show():
    _, _, width, height = boxes(vidray.RandomCrop(), (1280, 720))[:, 0].T
    assert set(np.round(224 / height)) == set(range(256, 321))
    assert np.allclose(width * 1280, height * 720, atol=0.01)


def test_three_crops_run_along_the_long_side_within_a_roi():
    assert boxes(vidray.ThreeCrop(), (100, 400), count=1)[0].tolist() == [[0, y, 1, 0.25] for y in (0, 0.375, 0.75)]
    within = boxes(vidray.ThreeCrop(), (200, 100), count=1, within=(0.5, 0, 0.5, 0.5))[0]
    assert within.tolist() == [[x, 0, 0.25, 0.5] for x in (0.5, 0.625, 0.75)]

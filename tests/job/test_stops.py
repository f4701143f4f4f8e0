"""Ctrl-C and SIGTERM at the moments when Ray bears them worst."""

import itertools
import os
import signal
import sys
import threading
import time

import pytest
from ray.data._internal.util import make_async_gen
from support.jobs import VIDRAY, actors_among, assert_session_ends, running_in_session, session_of, started, wait_until

from vidray.ray_backend.private import end_executors

pytestmark = pytest.mark.ray

# Stops the job from within a step of Ray Data's scheduler, and outlasts the two seconds that Ray waits for that step.
SLOW_SCHEDULER = """
import os, signal, sys, time
import ray
from ray.data._internal.execution.streaming_executor import StreamingExecutor
from vidray.cli import main

def slow_step(*arguments):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(6)
    print("the step ended", "with" if ray.is_initialized() else "without", "Ray")
    return False

StreamingExecutor._scheduling_loop_step = slow_step
sys.exit(main())
"""


# A busy machine makes Ray's agents and workers slow to end. Here they get no turn at all.
STALLED_RAY = """
import psutil
from vidray.ray_backend.local import ray_session

with ray_session("local", stay=False, moves_clips=False):
    (raylet,) = [child for child in psutil.Process().children() if child.name() == "raylet"]
    for process in raylet.children(recursive=True):
        process.suspend()
"""


def job(program, folder, output):
    def hear_ctrl_c():  # a shell's background job would inherit deafness to it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return started([*program, "run", folder, "--output", output, "--device=cpu", "--actors=1"], preexec_fn=hear_ctrl_c)


def output_of_a_clean_stop(driver):
    output, messages = driver.communicate(timeout=120)
    assert driver.returncode == 1
    assert "run the same command again" in messages
    assert "Traceback" not in messages
    assert_session_ends(driver.pid)
    return output


def test_a_stop_while_rays_processes_start(folder, tmp_path):
    with job(VIDRAY, folder, tmp_path) as driver:
        wait_until(lambda: running_in_session(driver.pid, "raylet/raylet"), driver)
        driver.terminate()
        output_of_a_clean_stop(driver)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_while_the_driver_waits_for_a_slow_raylet(stop, folder, tmp_path):
    with job(VIDRAY, folder, tmp_path) as driver:
        wait_until(lambda: running_in_session(driver.pid, "default_worker.py"), driver)
        (raylet,) = [child for child in driver.children() if child.name() == "raylet"]
        raylet.suspend()
        driver.send_signal(stop)
        time.sleep(4)  # Ray's own handler would abort the driver after three seconds
        raylet.resume()
        output_of_a_clean_stop(driver)


def test_ray_outlives_a_slow_step_of_its_scheduler(folder, tmp_path):
    with job([sys.executable, "-c", SLOW_SCHEDULER], folder, tmp_path) as driver:
        assert "the step ended with Ray" in output_of_a_clean_stop(driver)


def test_a_stalled_ray_leaves_no_process_behind():
    with started([sys.executable, "-c", STALLED_RAY]) as driver:
        assert driver.wait(timeout=120) == 0
        assert_session_ends(driver.pid)


@pytest.mark.every_ray
def test_the_threads_of_an_abandoned_stream_of_batches_are_waited_for():
    before = set(threading.enumerate())
    batches = make_async_gen(itertools.count(), lambda numbers: numbers, preserve_ordering=False)
    next(batches)
    time.sleep(0.1)  # by now they wait at full queues, and look up only twice a second
    fetchers = set(threading.enumerate()) - before
    batches.close()
    end_executors()
    assert fetchers
    assert not any(thread.is_alive() for thread in fetchers)


def test_a_signal_to_the_whole_group_ends_all_writing_even_if_the_driver_is_then_killed(folder, tmp_path):
    (tmp_path / "list.txt").write_text(f"{folder}/dog/5.mp4\n" * 40)
    slow = ["--size", 400, "--interpolation", "lanczos", "--no-antialias", "--color", "gray"]
    command = [*VIDRAY, "run", tmp_path / "list.txt", "--output", tmp_path / "out", "--device", "cpu", *slow]
    with started(command) as driver:
        wait_until(lambda: list(tmp_path.glob("out/_job/staging/*")) and actors_among(session_of(driver.pid)), driver)
        os.killpg(driver.pid, signal.SIGTERM)
        time.sleep(0.05)
        driver.kill()
        wait_until(lambda: not running_in_session(driver.pid, "UnitActor"), seconds=5)
    assert not (tmp_path / "out/dataset.json").exists()

import os
import shutil
import tempfile
from pathlib import Path

# Before Ray or botocore is imported: both would ask cloud metadata addresses who hosts them. Ray does so even with
# its statistics off, unless the home folder has a bootstrap file.
HOME = Path(tempfile.mkdtemp(prefix="vidray-home-"))
(HOME / "ray_bootstrap_config.yaml").write_text("{}")
for name in [name for name in os.environ if name.startswith("AWS_") or name == "RAY_ADDRESS"]:
    del os.environ[name]
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))  # a model is downloaded only once
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    HOME=str(HOME),
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="off",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    RAY_worker_niceness="0",  # else other tests starve Ray's workers, while its idle parts go on using the cores
    OPENBLAS_NUM_THREADS="1",  # its threads, and PyTorch's, would spin on the cores that other tests need
    OMP_WAIT_POLICY="PASSIVE",
    AWS_EC2_METADATA_DISABLED="true",
    PYTHONPATH=os.pathsep.join(filter(None, (str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")))),
)

import pytest  # noqa: E402
from support.jobs import no_ray  # noqa: E402
from support.kinds import KINDS  # noqa: E402
from support.videos import encode  # noqa: E402

from vidray.extract import blame, one_video  # noqa: E402
from vidray.extract.probes import ProbeCache  # noqa: E402
from vidray.inputs.table import read_inputs  # noqa: E402
from vidray.settings import parse_settings, parsing  # noqa: E402
from vidray.storage.location import Storage  # noqa: E402
from vidray.video.cpu.resizer import load_kernel  # noqa: E402
from vidray.video.cuda.device import find_lacks  # noqa: E402


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (lacks := find_lacks()):
        (pytest.fail if os.environ.get("VIDRAY_REQUIRE_GPU") else pytest.skip)(str(lacks[0]))


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    """One worker takes all tests that start Ray, and begins with them. The others take a file at a time.

    On few cores, several Rays would spend them on idling, and a starved raylet gives up.
    """
    for item in items:
        if "ray_running" in item.fixturenames:
            item.add_marker("ray")
        if config.pluginmanager.hasplugin("xdist"):
            item.add_marker(pytest.mark.xdist_group("ray" if item.get_closest_marker("ray") else item.path.stem))
    items.sort(key=lambda item: not item.get_closest_marker("ray"))


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def compiled_code():
    """Else the notice of a first compile would land in the output of whichever test came first."""
    load_kernel()


@pytest.fixture(params=["cpu", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("gpu", "gpu-library"))])
def device(request, monkeypatch):
    """The GPU comes twice: the second time, --nvdec defaults to library."""
    if request.param == "gpu-library":
        implied = parsing._implied
        monkeypatch.setattr(parsing, "_implied", lambda given: implied(given) | {"nvdec": "library"})
    return request.param.partition("-")[0]


@pytest.fixture(scope="session")
def kind(tmp_path_factory):
    """kind(name) is the path of a video of that kind, made on first use."""
    folder = tmp_path_factory.mktemp("kinds")

    def path_of(name):
        if not (folder / name).exists():
            KINDS[name].make(folder / name)
        return folder / name

    return path_of


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Six videos in two class folders, of 10 to 60 frames, and one file that is no video."""
    root = tmp_path_factory.mktemp("videos")
    for index in range(6):
        encode(root / ("cat", "dog")[index // 3] / f"{index}.mp4", frames=10 * (index + 1))
    (root / "dog/broken.mp4").write_text("<html>404</html>")
    return root


@pytest.fixture
def read(tmp_path):
    """read(name, content, **options) saves a list, and gives its entries."""

    def rows(name, content=None, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        settings = parse_settings(options)
        rows.inputs = read_inputs(tmp_path / name, settings.lists, Storage(), settings.clips.ranges.range_unit)
        listed = rows.inputs.table.to_pylist()
        return [{**row, "source": row["source"].removeprefix(f"{tmp_path}/")} for row in listed]

    return rows


@pytest.fixture(autouse=True)
def no_internal_errors(monkeypatch):
    """A bug in vidray only fails one video's row, which a test could take for the failure that it expects."""
    made, real = [], blame.InternalError
    monkeypatch.setattr(real, "__init__", lambda self, *text: (made.append(text), Exception.__init__(self, *text))[1])
    yield made
    assert not made


@pytest.fixture(autouse=True)
def forget_probes():
    """Each test probes its videos itself, under its own patches. It may call this to have them probed once more."""

    def forget():
        one_video._probes.drop_all_data()
        one_video._probes = ProbeCache(one_video._REMEMBERED_BYTES, True, one_video._OPEN_VIDEOS)

    yield forget
    forget()


@pytest.fixture
def without_ray():
    with no_ray():
        yield


@pytest.fixture(scope="module")
def ray_running():
    import ray

    from vidray.ray_backend.private import end_executors

    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=300 << 20)
    yield ray
    end_executors()
    ray.shutdown()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """Each file of tests has its own server, so their names cannot clash, and none idles beside other tests."""
    from support.stores import s3_server

    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server

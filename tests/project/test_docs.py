"""The notebook and the manual's examples really run, and the manual matches the code."""

import inspect
import re
import runpy
import shlex
import shutil
from importlib.util import find_spec

import pytest
from support.chat_server import chat_server
from support.jobs import ROOT

import vidray
from vidray.cli import main
from vidray.format.schema import own_fields, video_schema
from vidray.format.shards import format_for
from vidray.format.totals import TOTALS
from vidray.settings import parse_settings

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_notebook_runs_on_the_demos_videos(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    runpy.run_path(f"{ROOT}/jobs/demo.py")["make_videos"](tmp_path / "demo/videos")
    (tmp_path / "docs").mkdir()
    notebook = nbformat.read(ROOT / "docs/tour.ipynb", 4)
    start = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); from support.jobs import no_ray; block = no_ray()"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(f"{start}; block.__enter__();"))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path / "docs"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("<figure" in output.get("data", {}).get("text/html", "") for output in outputs) == 3
    assert outputs[-1]["text"].startswith("loss")


@pytest.fixture(scope="module")
def caption_server():
    with chat_server() as server:
        yield server


def pages_with_examples():
    for page in PAGES:
        text = page.read_text()
        if re.search("^```(python|sh\nvidray )", text, re.M):
            yield pytest.param(page, id=page.name, marks=pytest.mark.ray if "read_clips(" in text else ())


@pytest.mark.usefixtures("without_ray")
@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples_run(page, folder, caption_server, tmp_path, monkeypatch, request):
    """Each page's blocks run in order. A text block whose first line is `# NAME` is saved as that file."""
    if request.node.get_closest_marker("ray"):
        request.getfixturevalue("ray_running")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "videos")
    for name in ("video.mp4", "k400/abseiling/0wR5jVB-WPk_000417.mp4", "UCF-101/Archery/v_Archery_g08_c01.avi"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / "dog/5.mp4", name)
    names, ran = {}, 0
    text = page.read_text().replace("http://localhost:8000/v1", caption_server.url)
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if "SmolVLM" in block and not find_spec("torchvision"):  # `make test-processors` runs these
            continue
        if language == "text" and block.startswith("# "):
            (tmp_path / block[2:].partition("\n")[0]).write_text(block)
        elif language == "python":
            exec(block, names)
            ran += 1
        for line in block.replace("\\\n", "").splitlines() if language == "sh" else ():
            if line.startswith("vidray ") and "://" not in line.replace(caption_server.url, ""):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
                ran += 1
    assert ran


def test_the_options_page_is_current():
    assert runpy.run_path(ROOT / "docs/write_options.py")["page"]() == (ROOT / "docs/options.md").read_text()


def test_the_stub_is_current():
    assert runpy.run_path(ROOT / "docs/write_stub.py")["stub"]() == (ROOT / "vidray/__init__.pyi").read_text()


@pytest.mark.parametrize("name", [name for name in vidray.__all__ if inspect.isfunction(getattr(vidray, name))])
def test_help_gives_every_argument_a_type_and_a_meaning(name):
    function = getattr(vidray, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty
        assert f"\n    {parameter.name}: " in function.__doc__


def test_the_format_page_names_every_column_and_total():
    page = (ROOT / "docs/format.md").read_text()
    settings = parse_settings(
        {"split_shots": True, "trim_bars": True, "keep": "motion>1", "compress": "jpeg", "audio": 8000}
    ).stored
    clips = format_for(settings, picks_frames=False).clip_schema(own_fields(settings))
    names = [*clips.names, *video_schema(settings.clips).names, *TOTALS]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"]\(([^)#:]+)[)#]", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []

"""Which failures are for want of data, from real exceptions."""

import textwrap

import pytest

from torchmend.commands.repository import open_repository
from torchmend.evidence.repo.lacking import lacking_in
from torchmend.model.findings import Frame
from torchmend.model.job import JobEvent
from torchmend_runtime import events
from torchmend_runtime.virtual import crashes


def judged(folder, code, output="", command=()):
    (script := folder / "train.py").write_text("import os, pathlib, subprocess\n" + textwrap.dedent(code))
    with pytest.raises(Exception) as raised:
        exec(compile(script.read_text(), str(script), "exec"), {})
    frames = tuple(Frame(**one, is_user=True) for one in events.stack_of(raised.value)[1:])
    values = {"headline": f"{raised.typename}: {raised.value}", "tested": crashes.tested(raised.value)}
    event = JobEvent(kind="crash", time=0, host="", pid=0, frames=frames, values=values)
    found = lacking_in(values["headline"], event, output, command, folder, open_repository(folder))
    return found and list(found.paths)


@pytest.fixture(autouse=True)
def _inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("code", "paths"),
    [
        ("open('my data/list.txt')", ["my data/list.txt"]),
        ("os.listdir('imagenet')", ["imagenet"]),
        ("root = 'coco/2017'\nassert os.path.exists(root)", ["coco/2017"]),
        ("root = pathlib.Path('coco')\nassert root.exists(), 'wrong place'", ["coco"]),
        ("raise ValueError('checkpoint weights/vgg.pth does not exist')", ["weights/vgg.pth"]),
        ("raise OSError('数据目录 data/花 不存在')", ["data/花"]),
        ("raise RuntimeError('Dataset not found. You can use download=True to download it')", []),
        ("open('runs/log.txt', 'w')", None),
        ("mode = 'w'\nopen('logs/out.txt', mode)", None),
        ("os.chdir('/home/author/project')", None),
        ("raise RuntimeError('CUDA_HOME not found; tried /usr/local/cuda-9.0')", None),
        ("raise OSError('URLError: no answer from localhost:8097')", None),
        ("subprocess.run(['no-such-program'])", None),
        ("open('configs/tiny.yaml')", None),
        ("import no_such_module", None),
        ("raise ValueError('key model.layers not found')", None),
        ("raise RuntimeError('Missing key(s) in state_dict: \"fc.weight\"')", None),
        ("raise ValueError('cannot read train.py')", None),
        ("{}['data/x.png']", None),
    ],
)
def test_only_a_file_that_is_read_and_absent_is_data(tmp_path, code, paths):
    assert judged(tmp_path, code) == paths


def test_an_empty_data_set_is_named_by_the_commands_option(tmp_path):
    code = "raise ValueError('num_samples should be a positive integer value, but got num_samples=0')"
    assert judged(tmp_path, code, command=["python", "train.py", "--data-root=birds", "--lr", "1"]) == [
        "birds"
    ]


def test_an_image_that_opencv_could_not_read_is_named_by_its_warning(tmp_path):
    output = "[ WARN:0@0.1] global loadsave.cpp:248 findDecoder imread_('a/1.jpg'): can't open/read file"
    assert judged(tmp_path, "None.shape", output) == ["a/1.jpg"]

"""The steps that depend on what is in the repository."""

import json

import pytest
from fix_harness import write

from torchmend.evidence.repo.jobs import training_job
from torchmend.evidence.repo.walk import walk

MAIN = "if __name__ == '__main__':\n    pass\n"
BAD_LABEL = 'Traceback (most recent call last):\n  File "{}", line 9, in forward\n    loss = f(x, y)\nIndexError: Target 7 is out of bounds.\n'


@pytest.fixture
def after(cli, tmp_path, monkeypatch):
    def command(files, *words):
        monkeypatch.chdir(write(tmp_path, files))
        return json.loads(cli(*words, "--format", "json")[1])["next"]["command"]

    return command


@pytest.mark.parametrize(
    ("files", "job"),
    [
        ({"code/train.py": MAIN, "demo.py": MAIN}, "code/train.py"),
        ({"lib/train.py": "def step(): ...\n", "tools/train_pose.py": MAIN}, "tools/train_pose.py"),
        ({"train.py": "", "README.md": "python train.py <name>\n$ python train.py small \\\n --lr 0.1 | tee a\n"}, "train.py small --lr 0.1"),
        ({"train.py": "", "README.md": "python train.py --cfg absent.yaml\npython train.py $(id)\npython train.py /path/to/set\n"}, "train.py"),
        ({"train.py": "", "train_gan.py": "", "README.md": "python train_gan.py\n"}, "train_gan.py"),
        ({"generate.py": MAIN}, "generate.py"),
        ({"examples/train.py": MAIN, "util.py": MAIN}, ""),
    ],
)  # fmt: skip
def test_the_job_to_rehearse(tmp_path, files, job):
    assert training_job(walk(write(tmp_path, files))) == job.split()


@pytest.mark.parametrize(
    ("typed", "frame", "config"),
    [
        ("bash tools/dist_train.sh configs/roads/r50.py 4", "mmseg/models/losses/ce.py", "configs/roads/r50.py"),
        ("python tools/train.py configs\\roads.py", "mmseg/models/losses/ce.py", "configs/roads.py"),
        ("", "mmseg/models/losses/ce.py", "FILE"),
        ("python train.py --data data/bees.yaml", "yolov5/utils/loss.py", "data/bees.yaml"),
        ("train: weights=s.pt, cfg=n.yaml, data=data/bees.yaml, hyp=low.yaml", "yolov5/utils/loss.py", "data/bees.yaml"),
    ],
)  # fmt: skip
def test_a_bad_label_leads_to_the_config_that_the_log_names(after, typed, frame, config):
    log = f"{typed}\n{BAD_LABEL.format(frame)}"
    assert after({"a.log": log}, "explain", "a.log") == f"torchmend check . --config {config}"


def test_a_clean_check_of_a_yolo_project_leads_to_its_labels(after):
    files = {"train.py": "p.add_argument('--data')\n", "bees.yaml": "train: images\nnc: 1\n"}
    typed = ("check", ".", "--gpu", "T4", "--silence", "cpu-only-torch")
    assert "--config bees.yaml" in after(files, *typed)
    assert after({}, *typed, "--config", "bees.yaml").startswith("torchmend check")
    data = {"images/a.jpg": "", "labels/a.txt": "0 0.5 0.5 0.1 0.1\n"}
    assert after(data, *typed, "--config", "bees.yaml").endswith("train.py --data bees.yaml")


@pytest.mark.parametrize(
    ("module", "command"),
    [
        ("cv2", "python -m pip install opencv-python"),
        ("roads", "python -m pip install --no-build-isolation --no-deps -e ."),
        ("top_pool", "torchmend fix . --portable"),
        ("somebodys_helper", "torchmend explain a.log --repo . --here"),
    ],
)
def test_a_failed_import_leads_to_what_supplies_it(after, module, command):
    files = {
        "a.log": f"Traceback (most recent call last):\n  File \"t.py\", line 1, in <module>\nModuleNotFoundError: No module named '{module}'\n",
        "setup.py": "",
        "roads/__init__.py": "",
        "net.py": "import top_pool\ndef run(x):\n    return top_pool.forward(x)[0], top_pool.backward(x, x)[0]\n",
    }
    assert after(files, "explain", "a.log", "--repo", ".") == command


def test_no_plan_for_this_python_leads_to_another(after):
    files = {"pyproject.toml": '[project]\nrequires-python = ">=3.10"\n'}
    command = after(files, "plan", ".", "--gpu", "A100", "--python-version", "3.7")
    assert command.startswith("torchmend plan . --gpu A100 --python-version 3.1")

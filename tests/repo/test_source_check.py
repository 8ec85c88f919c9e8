"""`check REPO` as the user meets it: silencing, odd files and limits."""

import json
import os
import random

import pytest
from fix_harness import mended, target, write
from repo_kit import DDP, KERNEL, SOUND_KERNEL, brief, extension, judged

from torchmend import InputError, check, explain, snapshot
from torchmend.evidence.machine.snapshot import dumps, load
from torchmend.evidence.repo import walk

FAULTY = extension('["-arch=sm_80"]', KERNEL, train=DDP + "batch = batch.cuda()\n") | {
    "net.json": '{"batch_size": 12,\n "chunk_sizes": [4, 4, 4]}\n',
    "run.sh": "# 训练\ntorchrun --nproc_per_node=4 train.py\n",
    "a.yaml": "# 显卡的编号和数量\ngpu_ids: [0, 3]\n",
}
FAULTS = [
    "error extension-wrong-arch ops/setup.py:5",
    "error missing-device-guard ops/blur.cu:8",
    "error device-index-out-of-range run.sh:2",
    "error device-index-out-of-range a.yaml:2",
    "error batch-split-mismatch net.json:2",
    "warning unchecked-kernel-launch ops/blur.cu:11",
    "warning duplicate-gpu-rank train.py:9",
]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """A snapshot of an environment of which little is known, so that only the source has findings."""
    folder = tmp_path_factory.mktemp("env")
    write(folder, {"pyvenv.cfg": "version = 3.11.7\n", "lib/python3.11/site-packages/empty.txt": ""})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "torchmend.evidence.machine.toolchain.ToolchainQuestion.answer", lambda self: (None, None)
        )
        saved = json.loads(snapshot(python=folder, gpus="2xV100", driver="535.104"))
        (folder / "machine.json").write_text(json.dumps(saved | {"modules": None}))
    return folder / "machine.json"


def checked(root, machine, **options):
    return brief(check(root, machine=machine, **options).findings)


def test_each_format_has_the_findings_and_the_rows(cli, tmp_path, machine):
    run = ("check", write(tmp_path, FAULTY), "--machine", machine)
    assert checked(tmp_path, machine) == FAULTS
    status, text, _ = cli(*run)
    assert (status, "--> ops/setup.py:5" in text, '"-arch=sm_80"' in text) == (1, True, True)
    assert "ops/setup.py:5" in cli(*run, "--format", "markdown")[1]
    rows = {row["topic"]: row["status"] for row in json.loads(cli(*run, "--format", "json")[1])["checked"]}
    assert [rows[topic] for topic in ("source", "targets", "launches", "batches")] == [
        "ok",
        "error",
        "error",
        "error",
    ]


def test_nothing_in_the_repository_is_run(tmp_path, machine):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')\nchunk_sizes = [4, 4]\nbatch_size = 8\n"
    files = {
        "setup.py": trap,
        "config.py": trap,
        "a.yaml": "chunk_sizes: [4]\nx: !!python/object/apply:os.abort []\n",
    }
    assert checked(write(tmp_path, files), machine) == []
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("net.cuda(2)  # torchmend: ignore\nnet.cuda(3)\n", ["a.py:2"]),
        ("# torchmend: ignore[device-index-out-of-range]\nnet.cuda(2)\nnet.cuda(3)\n", ["a.py:3"]),
        ("net.cuda(2)  # noqa  # torchmend: ignore[gpu-busy, device-index-out-of-range]\n", []),
        ("net.cuda(2)  # torchmend: ignore[gpu-busy]\n", ["a.py:1"]),
        ("net.cuda(2)\nnet.cuda(3)\n# torchmend: ignore-file\n", []),
        ("net.cuda(2)  # torchmend: ignored nothing\n", ["a.py:1"]),
    ],
)
def test_a_comment_silences_its_line(tmp_path, text, left):
    assert [str(one.location) for one in judged(tmp_path, {"a.py": text}, "2xT4")] == left


def test_a_silenced_place_is_not_fixed(tmp_path):
    kernel = KERNEL.replace("numel());", "numel());  // torchmend: ignore[unchecked-kernel-launch]")
    outcome = mended(
        tmp_path, extension('["-arch=sm_80"]', kernel, before="# torchmend: ignore-file"), target("V100")
    )
    assert (outcome.found, outcome.report.diff) == ((), b"")


def test_options_silence_a_cause_a_place_or_a_folder(cli, tmp_path, machine):
    write(tmp_path, FAULTY)
    assert checked(tmp_path, machine, silence="batch-split-mismatch") == FAULTS[:4] + FAULTS[5:]
    assert checked(tmp_path, machine, silence=["device-index-out-of-range:run.sh"]) == FAULTS[:2] + FAULTS[3:]
    assert checked(tmp_path, machine, silence=["extension-wrong-arch:ops/"]) == FAULTS[1:]
    assert checked(tmp_path, machine, ignore="ops") == [one for one in FAULTS if "ops/" not in one]
    out = cli("check", tmp_path, "--machine", machine, "--silence", "batch-split-mismatch", "--all")[1]
    assert "findings silenced: 1" in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"silence": "batch-split"}, "the nearest: batch-split-mismatch"),
        ({"silence": "gpu-busy:nowhere"}, "no such file"),
        ({"ignore": "../"}, "no such file"),
        ({"repo": None, "silence": "gpu-busy"}, "apply to a repository"),
    ],
)
def test_bad_options_are_refused(tmp_path, machine, options, message):
    with pytest.raises(InputError, match=message):
        check(**{"repo": tmp_path, "machine": machine, **options})


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("gbk", "\r\n"), ("utf-16", "\n")])
def test_files_saved_another_way_give_the_same_findings(tmp_path, encoding, line_end):
    files = {name: text.replace("\n", line_end).encode(encoding) for name, text in FAULTY.items()}
    assert brief(judged(tmp_path, files, "2xV100")) == FAULTS


def test_python_2_and_broken_files_are_still_read(tmp_path):
    files = {
        "old.py": 'print "中文"\nnet.cuda(2)\n',
        "cut.py": "net.cuda(2)\ndef f(:\n",
        "cut.json": '{"chunk_sizes": [4, ',
    }
    assert brief(judged(tmp_path, files, "2xT4")) == ["error device-index-out-of-range cut.py:1 old.py:2"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TORCHMEND_ROUNDS", 30))))
def test_damaged_files_never_crash_a_reader(tmp_path, seed):
    chance = random.Random(seed)

    def damaged(text):
        for _ in range(chance.randint(0, 4)):
            at = chance.randrange(len(text) + 1)
            text = (
                text[:at]
                + chance.choice([*"(){}[]\"'\n#\\İ字", "", "if ", "<<<"])
                + text[at + chance.choice([0, 1, 9]) :]
            )
        return text

    files = {name: damaged(text).encode() for name, text in FAULTY.items()}
    assert all(one.location.path in files for one in judged(tmp_path, files, "2xV100", nvcc="12.1"))
    frames = "".join(
        f'  File "{name}", line {chance.randint(1, 14)}, in f\n' for name in ("train.py", "ops/blur.py")
    )
    text = f"Traceback (most recent call last):\n{frames}RuntimeError: CUDA error: an illegal memory access was encountered\n"
    assert explain(text, repo=tmp_path).failed


def test_link_loops_data_folders_and_huge_files_are_passed_over(tmp_path, machine, monkeypatch):
    monkeypatch.setattr(walk, "MAX_FOLDER_ENTRIES", 20)
    write(
        tmp_path,
        FAULTY
        | {f"data/{number}.json": "{}" for number in range(21)}
        | {"huge.py": "net.cuda(7)\n" * 100_000},
    )
    (tmp_path / "ops/loop").symlink_to(tmp_path)
    (tmp_path / "self.py").symlink_to("self.py")
    os.mkfifo(tmp_path / "pipe.py")
    report = check(tmp_path, machine=machine)
    assert brief(report.findings) == FAULTS
    assert ["`data` was taken for data" in report.notes[-2], "larger than 1 MiB" in report.notes[-1]] == [
        True,
        True,
    ]


def test_the_toolkit_matters_only_for_kernels_that_the_program_uses(tmp_path, machine):
    observed = load(str(machine))
    here = observed._replace(environment=observed.environment._replace(started=True))
    (tmp_path / "machine.json").write_text(dumps(here))
    root = write(tmp_path / "code", extension())
    assert checked(root, tmp_path / "machine.json") == ["error toolkit-missing ops/blur.cu"]
    assert checked(root, tmp_path / "machine.json", ignore="ops") == []
    assert checked(root, tmp_path / "machine.json", silence="toolkit-missing") == []
    write(root, {"ops/blur.py": ""})
    assert checked(root, tmp_path / "machine.json") == ["warning toolkit-missing ops/blur.cu"]
    loader = (
        "from torch.utils.cpp_extension import load\n"
        'try:\n    op = load("blur", ["blur.cu"])\nexcept Exception:\n    op = None\n'
    )
    spare = write(tmp_path / "spare", {"net.py": loader, "blur.cu": SOUND_KERNEL})
    assert checked(spare, tmp_path / "machine.json") == ["warning toolkit-missing blur.cu"]
    write(spare, extension())
    assert checked(spare, tmp_path / "machine.json") == ["error toolkit-missing ops/blur.cu"]

"""A snapshot gives the same verdict elsewhere, holds no secrets, and is refused clearly when it is bad."""

import contextlib
import copy
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machine_kit import A4000, GONE_SYMBOL, K40, Env, library, row, uuid, verdict

from torchmend import InputError, check, snapshot
from torchmend.commands.diagnosing import report_on
from torchmend.evidence.machine.snapshot import loads
from torchmend.model.observations import Observations


@pytest.fixture
def troubled(healthy, repo, plug_in, host, tmp_path, monkeypatch):
    plug_in(K40, A4000._replace(ecc=1), driver="440.33", cuda=10020)
    host(container="docker", pci_cards=2, shm_bytes=64 << 20)
    healthy.install("numpy", "2.0.0")
    healthy.install("torchvision", "0.15.2+cu117", requires=["torch==2.0.1"])
    healthy.write("torch/__init__.py", "raise ImportError('no luck')\n")
    healthy.extension(repo / "ops/数据 _C.so", "sm_75", "compute_75", calls=[GONE_SYMBOL])
    (repo / "ops/kernel.cu").touch()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    monkeypatch.setenv(
        "LD_LIBRARY_PATH", f"{tmp_path}/driver:{library(tmp_path / 'other/libnvJitLink.so.12').parent}"
    )
    return healthy


@pytest.fixture
def saved(troubled, repo, tmp_path):
    (tmp_path / "machine.json").write_text(snapshot(repo, python=troubled.root, deep=True))
    return tmp_path / "machine.json"


def test_the_verdict_survives_the_round_trip(troubled, repo, saved):
    live = check(repo, python=troubled.root)
    assert len({one.cause for one in live.findings}) >= 10
    shutil.rmtree(troubled.root)
    alone, with_source = check(machine=saved), check(repo, machine=saved)
    for again in (alone, with_source):
        assert (again.findings, again.facts) == (live.findings, live.facts)
    assert tuple(row for row in with_source.checked if row.topic != "deep") == live.checked
    assert alone.checked == with_source.checked[: len(alone.checked)]


def test_a_snapshot_judges_other_cards_and_another_repository(healthy, repo, tmp_path):
    (tmp_path / "m.json").write_text(snapshot(python=healthy.root, gpus="T4"))
    assert verdict(check(machine=tmp_path / "m.json")) == []
    assert verdict(check(machine=tmp_path / "m.json", gpus="B200")) == [("gpu-newer-than-torch", "error")]
    healthy.extension(repo / "ops.so", "sm_80")
    report = check(repo, machine=tmp_path / "m.json")
    assert verdict(report) == [("extension-wrong-arch", "error")]
    assert "symbols were not compared" in row(report, "extensions").text


def test_nothing_private_is_saved(tmp_path, plug_in, monkeypatch):
    home = tmp_path / "home"
    env = Env(home / "env")
    env.install_torch(
        files={"torch/__init__.py": "raise OSError('https://me:hunter2@mirror/x at /data/wei.zhang/run')"}
    )
    env.install("acme_internal", "1.0")
    env.install("numpy", "2.0.0")
    plug_in(A4000)
    for name, value in {
        "USER": "wei.zhang",
        "HF_TOKEN": "hf_abcdefghij",
        "CUDA_VISIBLE_DEVICES": uuid(0),
    }.items():
        monkeypatch.setenv(name, value)
    text = snapshot(python=env.root, deep=True)
    assert "OSError" in text
    assert [
        secret for secret in (str(home), "wei.zhang", "hunter2", "hf_abc", uuid(0), "acme") if secret in text
    ] == []
    assert (
        report_on(Observations(machine=loads(text.encode())))
        .findings[0]
        .help[0]
        .command.startswith("~/env/bin/python -m pip")
    )


def test_what_windows_saves_or_a_bug_report_holds_is_read(saved):
    text = saved.read_text()
    assert loads(f"```json\n{text}```\n".encode()) == loads(text.encode())
    for encoding in ("utf-8-sig", "utf-16"):
        assert loads(text.replace("\n", "\r\n").encode(encoding)) == loads(text.encode())


SMALLEST = '{"snapshot": 1, "environment": {"python": "python"}, "facts": {%s}%s}'


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "it is empty"),
        ('{"snapshot": 1,\n "facts": ', "not JSON at line 2"),
        ("[" * 100_000, "not JSON"),
        ("\udcff\udcfd\udcfa", "not JSON"),
        ('{"schema": 1, "facts": {}}', "`snapshot` is missing"),
        ('{"snapshot": 2}', "its format is 2"),
        ('{"snapshot": true}', "its format is true"),
        ('{"snapshot": 1, "facts": {}}', "missing required field 'environment'"),
        (SMALLEST % ('"torhc": "1.4"', ""), "no key `facts.torhc`"),
        (SMALLEST % ('"driver": 470.86', ""), "Expected 'str | null', got 'float' - at '$.facts.driver'"),
        (SMALLEST % ('"driver": "1", "driver": "2"', ""), "`driver` occurs twice"),
        (
            SMALLEST % ('"gpus": [{"name": "T4", "capability": "7,5"}]', ""),
            "`facts.gpus[0].capability` should be like 8.6",
        ),
        (SMALLEST % ('"gpus": [{"name": "T4", "memroy": 1}]', ""), "no key `facts.gpus[0].memroy`"),
        (SMALLEST % ('"gpus": [{"name": "T4", "certainty": 1}]', ""), "should be recalled | read | measured"),
        (SMALLEST % ("", ', "host": ' + "[" * 900 + "]" * 900), "not a usable snapshot"),
        (SMALLEST % ('"torch_archs": ["sm_"]', ""), "`facts.torch_archs[0]` should be like sm_86"),
        (SMALLEST % ("", ', "host": {"shm_bytes": -1}'), "0 or more"),
        (
            SMALLEST % ("", ', "driver": {"state": "ok", "source": ""}'),
            "value 'ok' - at '$.driver.state'",
        ),
        (
            SMALLEST % ("", ', "driver": {"state": "ready", "source": "", "selection": {"cards": [0]}}'),
            "names a GPU",
        ),
    ],
    ids=lambda value: ascii(value[-30:]),
)
def test_a_bad_snapshot_gets_a_message_that_names_the_fault(cli, tmp_path, text, reason):
    (tmp_path / "bad.json").write_bytes(text.encode(errors="surrogateescape"))
    status, out, err = cli("check", "--machine", tmp_path / "bad.json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert reason in err


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from leaves(value[key], (*path, key))


@pytest.mark.slow
def test_any_edit_is_refused_or_judged_without_a_crash(saved):
    original = json.loads(saved.read_text())
    values = st.sampled_from(
        [None, "", "x", "0", "9.9", "1.2.3.4", "\x1b[2J", "{0}", 0, 7, -1, 1.5, True, [], {}, ["x"]]
    )

    @settings(max_examples=150)
    @given(st.lists(st.tuples(st.sampled_from(list(leaves(original))), values), min_size=1, max_size=2))
    def edit(changes):
        document = copy.deepcopy(original)
        for (*parents, key), value in changes:
            with contextlib.suppress(LookupError, TypeError):
                place = document
                for parent in parents:
                    place = place[parent]
                place[key] = copy.deepcopy(value)
        with contextlib.suppress(InputError):
            report_on(Observations(machine=loads(json.dumps(document).encode())))

    edit()

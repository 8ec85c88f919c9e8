"""What `run` stores holds no secret, is its owner's alone, and replaces no file of the project."""

import json
import os
import stat
from pathlib import Path

import pytest
from run_kit import script, watched
from secret_samples import KEYS, OF_A_KEY, OF_A_PASSWORD, TOKENS, drawn

from torchmend.launch.folder import RunFolder
from torchmend.launch.log_copy import LogCopy
from torchmend.model import secrets


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})


def test_the_job_prints_its_secrets_and_none_is_stored(python, tmp_path):
    inherited, exported, loaded, given = "swordfish", drawn(14), drawn(15), drawn(16)
    Path("launch.sh").write_text(f'umask; export STORE_KEY={exported}; exec {python} train.py "$@"')
    Path(".env").write_text(loaded)
    source = (
        "import os, sys, torch\n"
        "os.environ['OTHER_TOKEN'] = open('.env').read()\n"
        "said = ' '.join([os.environ[name] for name in ('DB_PASS', 'STORE_KEY', 'OTHER_TOKEN')] + sys.argv[2:])\n"
        "print(said, flush=True)\n"
        f"raise ValueError(said, dict(token='{TOKENS[0]}'))"
    )
    script(source)
    (temporary := tmp_path / "tmp").mkdir()
    ran = watched(
        *("sh", "launch.sh", "--secret", given),
        before=("sh", "-c", 'umask 0; exec "$@"', "sh"),
        DB_PASS=inherited,
        TMPDIR=str(temporary),
    )
    assert ran.out.decode() == f"0000\n{inherited} {exported} {loaded} {given}\n"
    assert "ValueError: ('<secret> <secret> <secret> <secret>'" in ran.first["excerpt"]
    stored = [Path(".torchmend"), *Path(".torchmend").rglob("*")]
    assert {".log", ".jsonl", ".pulse", ".json"} <= {path.suffix for path in stored}
    texts = [path.read_text() for path in stored if path.is_file()]
    texts += [json.dumps(ran.report), ran.err[ran.err.index("error[") :]]
    assert [one for one in (inherited, exported, loaded, given, TOKENS[0]) if one in "".join(texts)] == []
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in stored}
    assert modes == {(True, 0o700), (False, 0o600)}
    assert list(temporary.glob("torchmend-*")) == []


def test_a_umask_that_takes_the_owners_rights_changes_nothing():
    before = os.umask(0o777)
    try:
        folder = RunFolder("a/b")
        folder.record("resumed")
    finally:
        os.umask(before)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in Path().rglob("*")}
    assert (folder.problem, modes) == (None, {(True, 0o700), (False, 0o600)})


def copied(chunks, head=1 << 20):
    (log := Path("output.log")).write_bytes(b"")
    copy = LogCopy(log, head)
    for stream, chunk in chunks:
        copy.add(stream, memoryview(chunk))
    copy.close()
    return log.read_bytes()


def test_no_read_boundary_and_no_end_of_the_head_splits_a_secret():
    key = [drawn(64) for _ in range(30)]
    lines = [
        "-----BEGIN PRIVATE KEY-----",
        *key,
        "-----END PRIVATE KEY-----",
        "['--secret',",
        f" '{KEYS[0]}']",
    ]
    text = "\n".join([*lines, f"显存 https://me:{KEYS[1]}@example.org", f"\r50% {TOKENS[0]}"])
    data, expected = text.encode() + b" \xff", secrets.hide(text).encode() + b" \xff"
    assert expected.count(b"<secret>") == 33
    for size, head in [(1, 1 << 20), (7, 0), (100, 500), (1000, len(data) - 20), (5000, len(data) - 90)]:
        assert copied([(0, data[at : at + size]) for at in range(0, len(data), size)], head) == expected


def test_each_form_is_found_in_a_flood_of_other_text():
    prose = "".join(f"{drawn(30, 'bcdfl ')}\n" for _ in range(100))
    for line in (*(form.format(KEYS[0]) for form in (*OF_A_PASSWORD, *OF_A_KEY)), *TOKENS):
        text = f"{prose}{line}\n\n{prose}"
        assert copied([(0, text.encode())]).decode() == text.replace(line, secrets.hide(line)) != text


def test_the_other_stream_does_not_split_one():
    chunks = [(0, b"--token " + KEYS[0][:4].encode()), (1, b"a warning\n"), (0, KEYS[0][4:].encode() + b"\n")]
    assert copied(chunks) == b"a warning\n--token <secret>\n"


def test_a_line_with_no_end_is_kept_without_its_secrets():
    piece = f"{'x' * 3000} https://me:{KEYS[0]}@example.org ".encode()
    data = piece * 100
    kept = copied([(0, data[at : at + 3010]) for at in range(0, len(data), 3010)])
    assert kept == data.replace(KEYS[0].encode(), b"<secret>")


def test_the_tail_of_a_flood_starts_at_a_whole_line():
    line = f"{'-' * 4000} --token {KEYS[0]}\n".encode()
    first, _, rest = copied([(0, line * 200)] * 12, head=10_000).partition(b" bytes here]\n")
    hidden = line.replace(KEYS[0].encode(), b"<secret>")
    count = rest.count(b"\n")
    assert (first, rest) == (
        hidden * 2 + b"\n[torchmend left out %d" % ((2398 - count) * len(line)),
        hidden * count,
    )


@pytest.mark.parametrize(
    ("link", "target"),
    [
        (".torchmend/runs", "../logs"),
        (".torchmend/runs", "../logs/runs"),
        (".torchmend", "logs"),
        (".torchmend", "."),
        (".torchmend/.gitignore", "../.gitignore"),
        (".torchmend/.gitignore", "../absent"),
    ],
)
def test_a_link_leads_to_no_write_but_the_runs_own_folder(link, target):
    def files():
        return {path: path.read_bytes() for path in Path.cwd().rglob("*") if path.is_file()}

    Path("logs/runs").mkdir(parents=True)
    Path(".gitignore").write_text("*.pth\n")
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(target)
    before = files()
    folder = RunFolder(None).path.resolve()
    assert {path: data for path, data in files().items() if folder not in path.resolve().parents} == before
    assert link.endswith("ignore") or (folder / ".gitignore").read_text() == "*\n"


def test_a_steps_folder_that_is_a_link_is_passed_over(monkeypatch):
    for name, value in {"JOB_ID": "7", "STEP_ID": "0", "STEP_NUM_TASKS": "2", "PROCID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    Path("runs").mkdir()
    Path("runs/slurm-7.0").symlink_to("..")
    assert RunFolder("runs").path == Path("runs/slurm-7.0-2")
    assert list(Path().iterdir()) == [Path("runs")]

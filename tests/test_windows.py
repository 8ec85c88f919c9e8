"""What differs on Windows, imitated on Linux. docs/windows.md says what ran under Wine."""

import ctypes
import errno
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from label_kit import drawing, save

from torchmend.causes import catalogue
from torchmend.cli import windows as detection
from torchmend.evidence.labels.listing import Listing
from torchmend.evidence.machine import privacy
from torchmend.evidence.machine.child import Child
from torchmend.evidence.machine.files import which
from torchmend.evidence.machine.interpreter import program_of
from torchmend.launch import dumps, folder, recorded, relay, signals, supervisor
from torchmend.launch.interpreter import interpreter_of
from torchmend.launch.process import CannotStartError, Job, environment, is_running
from torchmend.model import charset, shell
from torchmend.model.edits import Edit
from torchmend.model.errors import InputError
from torchmend.model.findings import Help, Location
from torchmend.model.remedies import Setting, Terminal, pip_install
from torchmend.model.silences import Silences
from torchmend.remedies import installer, swap
from torchmend.remedies.environment import find_python
from torchmend_runtime import events

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="imitates Windows with Linux's tools")


class _WindowsSys:
    platform = "win32"

    def __getattr__(self, name):
        return getattr(sys, name)


@pytest.fixture
def windows(monkeypatch, tmp_path):
    """Only torchmend's own modules are deceived, as the standard library would look for Windows' parts."""
    import torchmend.cli.explain
    import torchmend.cli.next_step
    import torchmend.commands.mend  # noqa: F401

    for name, module in list(sys.modules.items()):
        if name.startswith("torchmend.") and vars(module).get("sys") is sys:
            monkeypatch.setattr(module, "sys", _WindowsSys())
    for module in (charset, relay):
        monkeypatch.setattr(module, "code_page", lambda: "cp936")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def typed_in():
    yield shell.started_from
    shell.started_from("")


def program(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def python(code, **more):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False, **more)


@pytest.mark.parametrize("command", ["mend", "rehearse"])
def test_what_needs_linux_says_so_before_any_work(cli, windows, command):
    status, out, err = cli(command, "--python", "absent", "--", "python", "train.py")
    assert (status, out, err.count("\n"), "WSL 2" in err) == (2, "", 1, True)
    assert ("--unprotected" in err) == (command == "rehearse")


@pytest.mark.slow
def test_every_command_is_imported_without_the_parts_of_posix():
    done = python(
        "import ctypes, importlib, pkgutil, sys, click, numpy, psutil, subprocess\n"
        "import torchmend.launch.relay\n"  # which asks for the platform before it imports them
        "sys.modules.update(dict.fromkeys(['fcntl', 'termios', 'resource', 'pwd', 'grp', 'pty']))\n"
        "ctypes.CDLL = None\n"
        "import torchmend.cli, torchmend.commands\n"
        "for top in (torchmend.cli, torchmend.commands):\n"
        "    for one in pkgutil.iter_modules(top.__path__, top.__name__ + '.'):\n"
        "        importlib.import_module(one.name)\n"
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("word", "in_cmd", "in_powershell"),
    [
        (r"C:\runs\a.log", r"C:\runs\a.log", r"C:\runs\a.log"),
        (r"D:\数据 集", r'"D:\数据 集"', r'"D:\数据 集"'),
        ("my data\\", r'"my data\\"', r'"my data\\"'),
        ("$a & b", '"$a & b"', "'$a & b'"),
        ("50% & b!", '"50% & b!"', '"50% & b!"'),
        ("%OS% & b", '^"^%OS^% ^& b^"', '"%OS% & b"'),
        ('a" & b', r'^"a\^" ^& b^"', "'a\" & b'"),
        ("-a.b", '"-a.b"', '"-a.b"'),
        ("-3.10", "-3.10", "-3.10"),
    ],
)
def test_a_word_is_quoted_for_its_shell(word, in_cmd, in_powershell):
    quoted = [shell.quote(word, "windows", name) for name in ("cmd", "powershell", "")]
    assert quoted == [in_cmd, in_powershell, in_powershell]


def test_commands_are_written_for_the_shell_that_started_us(windows, typed_in):
    terminal, setting = Terminal("windows", r"C:\my env\python.exe"), Setting({"A": "1"})
    typed_in("powershell")
    assert setting.command(terminal) == "$env:A = '1'"
    assert Help("", pip_install("x"), terminal).command == r'& "C:\my env\python.exe" -m pip install x'
    assert shell.local_command("a b", "c") == '& "a b" c'
    assert setting.command(Terminal("linux")) == "export A=1"
    typed_in("cmd")
    assert setting.command(terminal) == "set A=1"
    assert pip_install("x").command(terminal).startswith('"C:')


@pytest.mark.parametrize(
    ("name", "start"), [("cmd", '"%USERPROFILE%\\'), ("powershell", '& "$env:USERPROFILE\\')]
)
def test_a_snapshots_home_folder_is_expanded(name, start):
    assert pip_install("x").command(Terminal("windows", r"~\env\python.exe", shell=name)).startswith(start)


@pytest.mark.parametrize(
    ("ancestors", "found"),
    [
        (["python.exe", "torchmend.exe", "PowerShell.exe"], "powershell"),
        (["cmd.exe /K activate.bat", "pwsh.exe"], "cmd"),
        (["cmd.exe /C shim.bat", "pwsh.exe"], "powershell"),
        (["bash.exe", "cmd.exe"], ""),
        (["explorer.exe"], ""),
    ],
)
def test_the_nearest_shell_is_the_users(monkeypatch, ancestors, found):
    def process(line, *above):
        return SimpleNamespace(
            cmdline=line.split,
            parent=lambda: process(*above) if above else None,
        )

    monkeypatch.setattr(psutil, "Process", lambda: process("python.exe", *ancestors))
    assert detection.calling_shell() == found


@pytest.mark.parametrize(
    ("cause", "on_linux", "on_windows"),
    [
        ("disk-full", "df", "powershell"),
        ("hardware-fault", "sudo", "wevtutil"),
        ("host-compiler-unsupported", "g++", "cl"),
        ("port-in-use", "ss", "netstat"),
        ("rendezvous-unreachable", "nc", "powershell"),
    ],
)
def test_a_check_uses_the_systems_own_tool(cause, on_linux, on_windows):
    action = catalogue.cause(cause).check.action
    assert [action.command(Terminal(one)).split()[0] for one in (None, "windows")] == [on_linux, on_windows]


def test_wildcards_and_the_home_folder_are_expanded(cli, windows, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("[1] a.log").write_text("RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n")
    status, out, _ = cli("explain", "~/[1]*.log")
    assert (status, "gpu-out-of-memory" in out) == (1, True)
    assert "*.txt" in cli("explain", "*.txt")[2]


def test_a_program_is_found_as_a_shell_finds_it(windows, tmp_path, monkeypatch):
    first = program(tmp_path / "my env/train.cmd", "exit 7")
    program(tmp_path / "my env/train")  # for Git Bash
    monkeypatch.setenv("PATH", f'"{tmp_path / "my env"}"')
    assert which("train") == which("train.cmd") == which("my env/train") == program_of("train") == first
    assert Job(["train"], os.environ).wait() == 7
    with pytest.raises(CannotStartError) as refused:
        Job(["python"], os.environ)
    assert refused.value.status == 127


@pytest.mark.parametrize("place", ["Scripts/python.exe", "python.exe"], ids=["venv", "conda"])
def test_a_launcher_leads_to_its_python(windows, tmp_path, place):
    program(tmp_path / "Scripts/torchrun.exe")
    expected = program(tmp_path / place)
    assert interpreter_of(["Scripts/torchrun", "train.py"]) == expected


def test_a_python_with_a_chinese_path_is_found(windows, tmp_path, monkeypatch):
    link = tmp_path / "环境/python.exe"
    link.parent.mkdir()
    link.symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setenv("PATH", str(link.parent))
    assert find_python("{}.{}".format(*sys.version_info), None) == str(link)


@pytest.mark.parametrize("encoding", ["utf-8", "cp936"])
def test_a_childs_output_is_read_in_either_encoding(windows, tmp_path, encoding):
    words = [sys.executable, "-c", f"import os; os.write(1, {'拒绝访问'.encode(encoding)})"]
    runner = installer.Runner(tmp_path, dict(os.environ), show=len)
    heard = {
        Child(words, 20).answer().out,
        installer.answer_of(words),
        runner.ask(*words),
        runner.run(words)[1],
    }
    assert heard == {"拒绝访问"}


def test_a_child_that_runs_late_is_ended_with_its_own(windows):
    answer = Child(["sh", "-c", "sleep 30 & echo $!; wait"], 0.1).answer()
    deadline = time.monotonic() + 5
    with suppress(psutil.NoSuchProcess):
        while is_running(psutil.Process(int(answer.out))):
            assert time.monotonic() < deadline
            time.sleep(0.01)
    assert answer.status is None


@pytest.mark.parametrize("encoding", ["utf-8", "cp936"])
def test_a_console_gets_whole_characters(windows, tmp_path, encoding):
    data = "训练完成".encode(encoding)
    with (tmp_path / "console").open("wb") as file:
        console = relay._Console(file.fileno())
        for part in (data[:5], data[5:]):
            console.write(memoryview(part))
    assert (tmp_path / "console").read_text("utf-8") == "训练完成"


def test_a_job_that_loses_its_console_can_still_print_anything(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    hiding = SimpleNamespace(hides_console=True, copy=SimpleNamespace(secrets_pipe=None))
    env = supervisor._environment(folder.RunFolder(str(tmp_path)), hiding, supervisor.Watch())
    narrow = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert python("import os; print(chr(0x1F680)); os._exit(0)", env=env | narrow).stdout == "\\U0001f680\n"


def test_a_reader_that_has_gone_closes_the_jobs_pipe(windows):
    def write(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    source, inlet = os.pipe()
    os.write(inlet, b"line\n")
    owner = SimpleNamespace(_counters=[0] * 8, copy=SimpleNamespace(add=lambda *_: None))
    stream = SimpleNamespace(source=source, room=0, write=write)
    thread = threading.Thread(target=relay.Relay._pass_on, args=(owner, 0, stream), daemon=True)
    thread.start()
    thread.join(5)
    assert not thread.is_alive()
    os.close(inlet)


def test_both_sides_of_a_run_name_the_host_alike(monkeypatch):
    monkeypatch.delattr(os, "uname")
    monkeypatch.setenv("COMPUTERNAME", "LAB-PC")
    assert folder.host() == events.host() == "LAB-PC"


def test_a_status_keeps_its_32_bits(windows):
    assert [signals.exit_status(one) for one in (3, -9, 0xC0000005)] == [3, 137, -1073741819]
    with pytest.raises(SystemExit) as ended:
        signals.die_of(signal.SIGINT)
    assert ended.value.code & 0xFFFFFFFF == 0xC000013A


@pytest.mark.parametrize(("status", "number"), [(0xC0000005, 11), (0xC0000409, 6), (3, None)])
def test_the_status_of_a_crash_is_recorded_as_one(tmp_path, status, number):
    kept = folder.RunFolder(str(tmp_path))
    watcher = supervisor.Supervisor(kept, None, supervisor.Watch(), None)
    watcher._record_end(1, status, None)
    watcher._load.stop()
    assert recorded.read_run([kept.path]).ending.data.status.signal == number


def test_a_job_is_left_to_save_after_an_interrupt():
    job = Job(["sh", "-c", "sleep 0.3; exit 4"], os.environ)
    job.linger(10)
    assert job.end() == 4


def test_a_stranger_whose_dead_parent_had_our_id_is_no_member(monkeypatch):
    with subprocess.Popen(
        ["sh", "-c", "sleep 0.05; echo; exec sleep 30"], stdout=subprocess.PIPE
    ) as stranger:
        stranger.stdout.readline()
        job = Job(["sleep", "30"], os.environ)
        parents = {**psutil._ppid_map(), stranger.pid: job.process.pid}
        monkeypatch.setattr(psutil, "_ppid_map", lambda: parents)
        monkeypatch.setattr(psutil.Process, "ppid", lambda self: parents.get(self.pid, 1))
        members = [one.pid for one in job.members()]
        stranger.kill()
        job.end()
    assert members == [job.process.pid]


def test_a_fault_that_was_caught_is_no_crash(tmp_path):
    dump = 'Windows fatal exception: access violation\n\nCurrent thread:\n  File "a.py", line {} in f\n\n'
    code = (
        "import os, sys; sys.platform = 'win32'\n"
        f"os.write(sys.modules['_torchmend_runtime.watch.ending']._Stacks.fd, {dump.format(1).encode()})"
    )
    assert python(code, env=environment(tmp_path, early=["watch"])).returncode == 0
    assert not list(dumps.crashes(tmp_path))
    (tmp_path / "PC-1.stacks").write_text(dump.format(1) + dump.format(2))
    assert [frames[0].line for *_, frames in dumps.crashes(tmp_path)] == [2]


@pytest.mark.slow
def test_the_last_pulse_waits_for_a_reader(tmp_path):
    pytest.importorskip("torch")
    code = (
        "import os, torch\n"
        "list(torch.utils.data.DataLoader([1], num_workers=False))\n"  # as `os.name != "nt"` gives it
        "replace, refusals = os.replace, [PermissionError()] * 3\n"
        "def busy(*names):\n"
        "    if refusals: raise refusals.pop()\n"
        "    replace(*names)\n"
        "os.replace = busy\n"
    )
    python(code, env=environment(tmp_path, ["watch"], early=["watch"]))
    assert [one.data.ended for one in recorded.pulses(tmp_path)] == [True]


def test_the_cluster_test_asks_for_no_libuv(tmp_path, monkeypatch):
    from torchmend_runtime.cluster import roll

    started = {}

    def start(*_, env, **__):
        started.update(env)
        raise OSError

    monkeypatch.setattr(roll, "sys", _WindowsSys())
    monkeypatch.setattr(roll, "_in_background", lambda *_: None)
    monkeypatch.setattr(subprocess, "Popen", start)
    roll._Trial({"own": {"local_rank": 0}, "python": "python"})
    assert started["USE_LIBUV"] == "0"


@pytest.mark.parametrize("refusals", [2, 1000], ids=["scanner", "editor"])
def test_an_open_file_is_waited_for_and_then_named(windows, tmp_path, monkeypatch, refusals):
    target, left, replace = tmp_path / "a.py", iter(range(refusals)), Path.replace
    target.write_bytes(b"old")
    target.chmod(0o444)

    def busy(self, other):
        if next(left, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(self, other)

    monkeypatch.setattr(Path, "replace", busy)
    monkeypatch.setattr(swap, "_SECONDS_FOR_A_READER", 0.3)
    if refusals > 2:
        with pytest.raises(InputError, match=r"a\.py`, which may be open in another program"):
            swap.swap(tmp_path, [Edit("a.py", b"old", b"new")])
    else:
        swap.swap(tmp_path, [Edit("a.py", b"old", b"new")])
    assert target.read_bytes() == (b"old" if refusals > 2 else b"new")
    assert (target.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o444, [target])


def test_a_second_writer_is_kept_out(windows, tmp_path, monkeypatch):
    handles = {}

    def create(_security, _owned, name):
        handles[handle := max(handles, default=0) + 1] = name
        return handle

    kernel = SimpleNamespace(CreateMutexW=create, CloseHandle=lambda handle: handles.pop(handle.value))
    monkeypatch.setattr(ctypes, "WinDLL", lambda *_, **__: kernel, raising=False)
    monkeypatch.setattr(
        ctypes, "get_last_error", lambda: 183 * (len(set(handles.values())) < len(handles)), raising=False
    )
    monkeypatch.setattr(swap, "_SECONDS_TO_WAIT", 0.05)
    with swap.alone_in(tmp_path / "repo"), swap.alone_in(tmp_path / "other"):  # noqa: SIM117
        with pytest.raises(InputError, match="another torchmend"), swap.alone_in(tmp_path / "REPO"):
            pass
    assert not handles


def test_a_junction_that_leads_back_is_not_followed(windows, tmp_path, monkeypatch):
    (tmp_path / "a.png").touch()
    (tmp_path / "again").symlink_to(tmp_path)
    monkeypatch.setattr(os.path, "islink", lambda _: False)
    assert list(Listing(str(tmp_path))) == [str(tmp_path / "a.png")]


def test_a_folder_is_silenced_whichever_its_slashes():
    silences = Silences(frozenset({("label-out-of-range", Location("data/masks"))}))
    assert silences.covers("label-out-of-range", Location(r"data\masks\a.png"))


@pytest.mark.parametrize("home", [r"c:\users\li wei", "C:/Users/Li Wei", r"C:\\Users\\Li Wei"])
def test_the_home_folder_is_hidden_in_any_spelling(windows, monkeypatch, home):
    monkeypatch.setattr(privacy, "_home", lambda: r"C:\Users\Li Wei")
    assert privacy.anonymiser()(rf"{home}\env") == r"~\env"


def test_the_next_step_is_one_that_works_there(cli, windows, tmp_path, monkeypatch):
    monkeypatch.setattr(swap, "sys", sys)  # the folder's lock needs the real system
    save(tmp_path / "masks/a.png", drawing(0, (254,)))
    _, out, _ = cli("labels", "masks", "--classes", 2, "--threshold", 128, "--repair", "fixed")
    assert "torchmend run --guard -- " in out and "rehearse" not in out

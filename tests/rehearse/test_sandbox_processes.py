"""What a rehearsed job can do to the network and to other processes, and how it is ended."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from namespaces import isolated
from rehearsal_kit import PROGRAMS, free_port, installed_python, launcher
from sandbox_kit import MACHINES, World

pytestmark = pytest.mark.slow

REPORTS_ITS_HOOK = "import sys; print('_torchmend_runtime.virtual' in sys.modules)"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("machine", MACHINES)
def test_a_python_keeps_its_hook_when_the_launch_script_sets_pythonpath(tmp_path, machine):
    world = World(tmp_path, machine)
    world.write({"a.py": REPORTS_ITS_HOOK})
    lines = ['export PYTHONPATH=.; "$1" a.py', "PYTHONPATH=src python a.py", "unset PYTHONPATH; python3 a.py"]
    if world.sandbox == "overlay":
        lines += ['env -i "$1" a.py', '"$1" -I a.py']
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    done = world.shell("\n".join(lines), env={"PATH": path})
    assert done.out == "True\n" * len(lines), done.err


def test_so_does_an_environment_that_only_the_script_knows_of(tmp_path):
    world = World(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", world.home / "env"], check=True)
    world.write({"a.py": REPORTS_ITS_HOOK})
    assert world.shell(". ~/env/bin/activate; PYTHONPATH=. python a.py").out == "True\n"


@pytest.mark.parametrize("machine", ["overlay", "copy-user"])
def test_every_server_is_on_loopback_and_can_be_reached(tmp_path, machine):
    script = """
import socket
def served(family, host, only_v6=0):
    server = socket.socket(family)
    if only_v6:
        server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    if host is not None:
        server.bind((host, 0))
    server.listen(1)
    socket.create_connection(("::1" if only_v6 else "127.0.0.1", server.getsockname()[1])).close()
    return server.getsockname()[0]
print(served(socket.AF_INET, ""), served(socket.AF_INET, None))
try:
    socket.socket(socket.AF_INET6).bind(("::1", 0))
except OSError:
    print("::ffff:127.0.0.1 ::1")
else:
    print(served(socket.AF_INET6, "::"), served(socket.AF_INET6, "::", 1))
"""
    done = World(tmp_path, machine).rehearse(sys.executable, "-c", script)
    assert done.out.split() == ["127.0.0.1", "127.0.0.1", "::ffff:127.0.0.1", "::1"], done.err


@pytest.mark.installs
@pytest.mark.parametrize("name", ["t14", "t17", "t216"])
@pytest.mark.parametrize("more", [(), ("no-seccomp",)])
def test_the_ranks_store_is_on_loopback_on_any_torch(tmp_path, name, more):
    world = World(tmp_path, "overlay", *more)
    script = """
import os, torch
torch.distributed.init_process_group("nccl")
torch.distributed.all_reduce(torch.ones(1).cuda(torch.distributed.get_rank()))
ours = {os.path.realpath("/proc/self/fd/" + one).rpartition("[")[2][:-1] for one in os.listdir("/proc/self/fd")}
rows = [line.split() for name in ("tcp", "tcp6") for line in open("/proc/net/" + name)]
os.write(1, "".join(row[1][-13:-5] + "\\n" for row in rows if row[3] == "0A" and row[9] in ours).encode())
torch.distributed.barrier()
"""
    world.write({"train.py": script})
    done = world.rehearse(*launcher(installed_python(name), 2), "train.py", options=["--gpu", "RTX 2080 Ti"])
    listening = set(done.passed().out.split())
    assert listening == {"0100007F"} or (more and not listening)  # there the old ones meet in a file


def test_a_launch_script_can_kill_only_its_own_processes(tmp_path):
    with subprocess.Popen(["sleep", "600"]) as bystander:
        script = f"kill -9 {bystander.pid}; sleep 600 & kill $!; wait $! || echo $?; trap '' TERM; kill 0; echo end"
        done = World(tmp_path).shell(script, start_new_session=True)
        is_alive = bystander.poll() is None
        bystander.kill()
    assert is_alive and (done.status, done.out) == (2, "143\nend\n")


@pytest.mark.parametrize("machine", ["overlay", "copy"])
@pytest.mark.parametrize("whom", ["torchmend", "its group", "the keeper too"])
def test_killing_torchmend_leaves_nothing_running(tmp_path, machine, whom):
    world = World(tmp_path, machine)
    rank = "import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)"
    with world.start(
        "sh",
        "-c",
        '("$1" -c "$2" &); wait; exec "$1" -c "input()"',
        "sh",
        sys.executable,
        rank,
        start_new_session=True,
        stdin=subprocess.PIPE,
    ) as ours:
        pid = int(ours.stdout.readline())
        (janitor,) = psutil.Process(ours.pid).children()
        everyone = [pid, *(one.pid for one in psutil.Process(ours.pid).children(recursive=True))]
        if whom == "the keeper too":
            for process in (psutil.Process(ours.pid), janitor):
                process.suspend()
            for process in (*janitor.children(), janitor):
                process.kill()
        (os.killpg if whom == "its group" else os.kill)(ours.pid, signal.SIGKILL)
        are_gone = eventually(lambda: all(map(is_gone, everyone)))
        for one in [] if are_gone else [one for one in everyone if not is_gone(one)]:
            os.kill(one, signal.SIGKILL)
    assert are_gone
    assert whom == "the keeper too" or not list(world.temporary.iterdir())


def beside_a_server(folder, python, script, hosts=()):
    """Rehearses the script on a network of its own, where a server at `URL` notes each request."""
    if not isolated():
        pytest.skip("needs a network namespace")
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    done = World(folder).rehearse(
        python,
        "-c",
        f"URL = {address!r}\n{script}",
        env=dict.fromkeys(hosts, address) | {"WANDB_MODE": "online"},
        under=[*isolated(), sys.executable, PROGRAMS / "listening.py", port, folder / "heard.json"],
    )
    return done, json.loads((folder / "heard.json").read_text())


def test_a_download_goes_out_and_an_upload_does_not(tmp_path):
    script = """
from urllib.request import Request, urlopen
urlopen(URL + "/weights")
urlopen(Request(URL + "/bucket/best.pth", b"three steps", method="PUT"))
"""
    done, heard = beside_a_server(tmp_path, sys.executable, script)
    assert heard == [["GET", "/weights"]]
    assert done.status == 2 and "`HTTP PUT` would change something" in done.report["rehearsal"]["unfinished"]


TRACKERS = {
    "wandb": "import wandb; wandb.login(key='a' * 40); wandb.init(project='p', mode='online'); wandb.log({'a': 1})",
    "mlflow": "import mlflow; mlflow.set_tracking_uri(URL); mlflow.set_experiment('e'); mlflow.log_metric('a', 1)",
    "swanlab": "import swanlab; swanlab.login('k', host=URL); swanlab.init(mode='cloud'); swanlab.log({'a': 1})",
    "comet_ml": "import comet_ml; comet_ml.Experiment('k').log_metric('a', 1); comet_ml.start(online=True)",
    "clearml": "from clearml import Task; Task.set_offline(False); Task.init('p', 't').get_logger().report_text('a')",
    "neptune": "import neptune; neptune.init_run(project='a/b', mode='async')['a'].append(1)",
    "huggingface_hub": "import huggingface_hub as hub; name = hub.create_repo('me/model').repo_id\n"
    "hub.upload_folder(repo_id=name, folder_path='.', run_as_future=True).result()\n"
    "print(hub.HfApi().upload_file(path_or_fileobj=b'', path_in_repo='a', repo_id=name).commit_url)",
}


@pytest.mark.installs
@pytest.mark.parametrize("name", TRACKERS)
def test_a_real_tracker_sends_nothing_whatever_the_script_asks(tmp_path, name):
    hosts = "WANDB_BASE_URL HF_ENDPOINT SWANLAB_API_HOST SWANLAB_WEB_HOST COMET_URL_OVERRIDE CLEARML_API_HOST"
    script, variables = TRACKERS[name] + "\nprint('went on')", [*hosts.split(), "http_proxy", "https_proxy"]
    done, heard = beside_a_server(tmp_path, installed_python("trackers"), script, variables)
    assert "went on" in done.out and heard == [], done.err
    assert any(note.startswith("switched off") for note in done.report["notes"])

"""A crash in our own code is status 2 and says so, by whatever way it comes. The script's stays the script's."""

import sys
import textwrap
from unittest import mock

import pytest
from faulty_scripts import SCRIPTS, Script
from rehearsal_kit import installed_python, launcher, rehearse, verdicts_from_one_import

pytest.importorskip("torch")

# The faulty twin breaks a helper of ours, as a bug would. In the other, the script makes a mistake of its own.
START = """
import sys
x = torch.ones(2, 3).cuda()
ours = next(module for name, module in sys.modules.items() if name.endswith(".virtual.tensors"))
def fail(one=torch.ones(2, 3)):
    «ours.device_of = lambda tensor: {}["injected"]|»
    return one.«to(torch.half)|view(7)»
"""
WAYS = {
    "directly": "fail()",
    "from_a_cause": """
        try:
            fail()
        except Exception as error:
            raise ValueError("the model did not load") from error
    """,
    "in_a_hook": """
        x.requires_grad_().register_hook(lambda gradient: fail())
        x.sum().backward()
    """,
    "in_a_replica": """
        class Net(nn.Linear):
            def forward(self, batch):
                return fail()
        nn.DataParallel(Net(3, 1).cuda())(x)
    """,
    "in_a_worker": """
        list(torch.utils.data.DataLoader([1], num_workers=1, collate_fn=lambda _: fail(), multiprocessing_context="fork"))
    """,
    "in_a_future": """
        from concurrent.futures import ThreadPoolExecutor
        ThreadPoolExecutor().submit(fail).result()
    """,
    "in_a_child": """
        import multiprocessing
        child = multiprocessing.get_context("fork").Process(target=fail)
        child.start(), child.join()
        assert child.exitcode == 0
    """,
    "in_a_thread": """
        import threading
        results = []
        thread = threading.Thread(target=lambda: results.append(fail()))
        thread.start(), thread.join()
        results[0]
    """,
    "caught_before_another_fault": """
        try:
            y = fail().cuda()
        except Exception:
            y = torch.ones(2, 3)
        x + y
    """,
}
CAUGHT = """
    try:
        fail()
    except Exception:
        pass
"""
INTERRUPTED = """
    import signal
    def give_up(*_):
        raise TimeoutError
    signal.signal(signal.SIGALRM, give_up)
    for _ in range(50):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            while True:
                x.device, x.type(), torch.cuda.current_device()
        except TimeoutError:
            pass
"""
# The script catches each of these.
ELSEWHERE = {
    "in_an_operator": """
        import sys
        rules = next(module for name, module in sys.modules.items() if name.endswith(".virtual.rules"))
        «del rules.common_device|»
        try:
            torch.ones(2).cuda() + torch.tensor(1.0)
        except AttributeError:
            pass
    """,
    "in_a_signature": """
        import sys
        private = next(module for name, module in sys.modules.items() if name.endswith(".virtual.private"))
        torch.ones(1).cuda()
        torch.cuda.new_query = lambda device=None: 1
        private.put(torch.cuda, "new_query", lambda: 1)
        try:
            torch.cuda.new_query(«device|devise»=0)
        except TypeError:
            pass
    """,
    "in_a_signal_handler": "x = torch.ones(1).cuda()" + textwrap.dedent(INTERRUPTED),
}


def script(way):
    return Script("", START + textwrap.dedent(way))


@pytest.fixture(
    scope="module",
    params=["here", *(pytest.param(one, marks=pytest.mark.installs) for one in ("t14", "t17", "t216"))],
)
def verdicts(request, tmp_path_factory):
    python = sys.executable if request.param == "here" else installed_python(request.param)
    scripts = {name: script(way) for name, way in {**WAYS, "caught": CAUGHT}.items()}
    scripts |= {name: Script("", text) for name, text in ELSEWHERE.items()}
    with mock.patch.dict(SCRIPTS, scripts):
        return verdicts_from_one_import(tmp_path_factory.mktemp("blame"), list(scripts), python)


def own_faults(verdict):
    return {
        one.values["operator"] for one in verdict.of["cannot-rehearse"] if one.values["reason"] == "own-fault"
    }


@pytest.mark.parametrize("way", [*WAYS, "caught"])
def test_our_crash_leaves_the_rehearsal_unfinished_at_the_scripts_line(verdicts, way):
    verdict, output = verdicts[f"{way}-True"]
    assert (own_faults(verdict), verdict.findings) == ({"KeyError: 'injected'"}, []), output
    assert "train.py:11" in verdict.unfinished and "injected" in verdict.unfinished


@pytest.mark.parametrize("way", WAYS)
def test_the_scripts_crash_is_an_error(verdicts, way):
    verdict, output = verdicts[f"{way}-False"]
    assert (own_faults(verdict), verdict.unfinished) == (set(), None), output
    assert verdict.findings[0].severity == "error"


@pytest.mark.parametrize("name", ["in_an_operator", "in_a_signature"])
def test_a_crash_that_the_script_swallows_is_still_seen(verdicts, name):
    verdict, output = verdicts[f"{name}-True"]
    assert len(own_faults(verdict)) == 1 and verdict.unfinished, output


@pytest.mark.parametrize("name", ["caught", *ELSEWHERE])
def test_the_scripts_own_errors_may_be_caught(verdicts, name):
    verdict, output = verdicts[f"{name}-False"]
    assert (verdict.findings, verdict.unfinished, verdict.went_well) == ([], None, True), output


@pytest.mark.live
def test_our_crash_in_one_rank_is_not_blamed_on_the_other(tmp_path):
    way = """
        torch.distributed.init_process_group("nccl")
        if torch.distributed.get_rank():
            fail()
        torch.distributed.all_reduce(x)
    """
    (tmp_path / "train.py").write_text(script(way).text(True))
    done = rehearse(tmp_path, *launcher(sys.executable, 2), "train.py", alone_on_the_network=True)
    assert (done.status, done.errors) == (2, []), done.err[-5000:]
    assert "injected" in done.report["rehearsal"]["unfinished"]

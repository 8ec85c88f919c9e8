"""Cards and driver, through the real pynvml or a scripted nvidia-smi."""

import time

import pytest
from machine_kit import A100, A4000, T4, FakeCard, uuid

from torchmend.evidence.machine.driver import DriverQuestion
from torchmend.evidence.machine.host import read_host
from torchmend.model.errors import InputError
from torchmend.model.facts import Certainty
from torchmend.model.machine import Card, Host

SMI = """
cards = {cards!r}
if sys.argv[1] == "-L":
    print({listing!r})
    sys.exit()
fields = sys.argv[1].partition("=")[2].split(",")
for field in fields:
    if field not in cards[0]:
        print('Field "%s" is not a valid field to query.' % field)
        sys.exit(2)
for card in cards:
    print(", ".join(card[field] for field in fields), end="\\r\\n")
"""
OLD_SMI = {
    "index": "0",
    "uuid": uuid(0),
    "name": "GeForce RTX 2080 Ti",
    "driver_version": "440.33.01",
    "memory.total": "11019",
    "compute_mode": "Exclusive_Process",
}


def ask():
    return DriverQuestion().answer()


def test_nvml_gives_cards_and_driver(plug_in):
    plug_in(A4000, T4._replace(mode=3, processes=2, ecc=5), driver="470.86", cuda=11040)
    driver, facts = ask()
    assert [(gpu.name, gpu.capability) for gpu in facts.gpus] == [("RTX A4000", "8.6"), ("Tesla T4", "7.5")]
    assert (facts.driver, facts.driver_cuda, facts.gpu_count, facts.where("gpus")) == (
        "470.86",
        "11.4",
        2,
        "NVML",
    )
    assert driver.cards[1] == Card(facts.gpus[1], 16384, None, "exclusive", 2, 5)


def test_the_driver_outranks_the_tables_and_they_stand_in_for_it(plug_in):
    plug_in(FakeCard("NVIDIA Graphics Device", "10.7"), FakeCard("Tesla V100-SXM2-32GB", "0.0"))
    new, old = ask()[1].gpus
    assert (new.capability, new.certainty, old.capability) == ("10.7", Certainty.MEASURED, "7.0")


@pytest.mark.parametrize(
    ("status", "state"),
    [(0, "no-cards"), (9, "not-loaded"), (18, "mismatch"), (4, "denied"), (999, "failed")],
)
def test_nvml_errors_become_states(plug_in, status, state):
    plug_in(status=status)
    assert ask()[0].state == state


def test_no_driver_leaves_the_facts_unknown():
    driver, facts = ask()
    assert (driver.state, facts.gpus, facts.gpu_count, facts.driver) == ("absent", (), None, None)


def test_a_lost_card_is_listed_and_another_jobs_card_is_not(plug_in):
    plug_in(T4._replace(error=15), T4._replace(error=4), A100)
    driver, facts = ask()
    assert [card.lost for card in driver.cards] == [True, False]
    assert [gpu.capability for gpu in facts.gpus] == ["8.0"]


def test_nvidia_smi_stands_in_even_when_it_knows_no_capability(program):
    program("nvidia-smi", SMI.format(cards=[OLD_SMI], listing=""))
    driver, facts = ask()
    assert (facts.gpus[0].name, facts.gpus[0].capability, facts.driver) == ("RTX 2080 Ti", "7.5", "440.33.01")
    assert (driver.source, driver.cards[0].compute_mode) == ("nvidia-smi", "exclusive")


def test_nvidia_smi_lists_mig_instances(program, monkeypatch):
    card = OLD_SMI | {
        "name": "NVIDIA A30",
        "mig.mode.current": "Enabled",
        "compute_cap": "8.0",
        "memory.total": "[Insufficient Permissions]",
    }
    listing = f"GPU 0: NVIDIA A30 (UUID: {uuid(0)})\n  MIG 1g.6gb Device 0: (UUID: MIG-aa)\n  MIG 2g.12gb Device 1: (UUID: MIG-bb)"
    program("nvidia-smi", SMI.format(cards=[card], listing=listing))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-bb")
    driver, facts = ask()
    assert (driver.cards[0].mig_instances, driver.cards[0].memory_mib, facts.gpu_count) == (2, None, 1)
    assert driver.cards[0].mig_memory_mib == 11971


@pytest.mark.parametrize(("value", "mib"), [("1", 1024), ("MIG-00010002", 3072)])
def test_nvml_gives_the_size_of_the_mig_instance_in_use(plug_in, monkeypatch, value, mib):
    plug_in(A100, A100._replace(mig=3))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert [card.mig_memory_mib for card in ask()[0].cards] == [None, mib]


@pytest.mark.parametrize(
    ("said", "state"),
    [
        ("Failed to initialize NVML: Driver/library version mismatch", "mismatch"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "not-loaded"),
        ("No devices were found", "no-cards"),
        ("\x1b[2J, what, is, this", "failed"),
    ],
)
def test_nvidia_smi_errors_become_states(program, said, state):
    program("nvidia-smi", f"print({said!r}); sys.exit(9)")
    assert ask()[0].state == state


@pytest.mark.parametrize("source", ["NVML", "nvidia-smi"])
def test_a_hung_driver_does_not_hang_us(plug_in, program, monkeypatch, source):
    monkeypatch.setenv("TORCHMEND_DRIVER_TIMEOUT", "1")
    program("nvidia-smi", "time.sleep(60)")
    if source == "NVML":
        plug_in(T4, status=-1)
    began = time.monotonic()
    driver, _ = ask()
    assert (driver.state, driver.source, driver.waited) == ("hung", source, 1)
    assert time.monotonic() - began < 10


def test_a_bad_time_limit_is_named(monkeypatch):
    monkeypatch.setenv("TORCHMEND_DRIVER_TIMEOUT", "soon")
    with pytest.raises(InputError, match="TORCHMEND_DRIVER_TIMEOUT must be a number"):
        ask()


@pytest.mark.parametrize(
    ("value", "cards", "stopped_at"),
    [
        ("2,0", (2, 0), None),
        ("0, 1,", (0, 1), None),
        ("1gpu2,2ampere", (1, 2), None),
        ("0,2,-1,1", (0, 2), "-1"),
        ("1,7,0", (1,), "7"),
        ("", (), ""),
        ("all", (), "all"),
        ("0，1", (0,), None),
        ("0,0", (), None),
        (f"{uuid(1)},GPU-00", (1, 0), None),
        ("GPU-", (), "GPU-"),
        (f"{uuid(1)},0", (1,), "0"),
        ("MIG-00020001,MIG-00020000", (2, 2), None),
        (f"MIG-{uuid(2)}/1/0", (2,), None),
        (uuid(9), (), "GPU-99ab12cd"),
    ],
)
def test_cuda_visible_devices(plug_in, monkeypatch, value, cards, stopped_at):
    plug_in(A100, A100, A100._replace(mig=2))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    driver, facts = ask()
    assert (driver.selection.cards, driver.selection.stopped_at, facts.gpu_count) == (
        cards,
        stopped_at,
        len(cards),
    )


@pytest.mark.parametrize(
    ("value", "order", "firm"),
    [("1", None, False), ("1", "PCI_BUS_ID", True), ("1,0", None, True), (uuid(1), None, True)],
)
def test_a_number_among_unlike_cards_is_only_sure_in_bus_order(plug_in, monkeypatch, value, order, firm):
    plug_in(T4, A100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order or "FASTEST_FIRST")
    assert ask()[1].firm("gpus") is firm


def test_the_host_is_read_from_its_files(tmp_path):
    files = {
        ".dockerenv": "",
        "proc/sys/kernel/osrelease": "5.15.90.1-microsoft-standard-WSL2\n",
        "sys/bus/pci/devices/0000:01:00.0/vendor": "0x10de\n",
        "sys/bus/pci/devices/0000:01:00.0/class": "0x030200\n",
        "sys/bus/pci/devices/0000:01:00.1/vendor": "0x10de\n",
        "sys/bus/pci/devices/0000:01:00.1/class": "0x040300\n",  # the card's audio function
    }
    assert read_host(tmp_path) == Host()
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_host(tmp_path) == Host("docker", wsl=True, pci_cards=1)

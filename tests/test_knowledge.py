"""The tables are well formed and sourced, and the rules over them give the known answers."""

from pathlib import Path

import pytest

from torchmend.knowledge import table
from torchmend.knowledge.cuda import builds, cards, toolkits
from torchmend.knowledge.cuda.compatibility import Fit, code_fit, judge_torch
from torchmend.model.facts import Certainty, Facts

TABLES = sorted(
    path.stem for path in Path(table.__file__).with_name("tables").glob("*.csv") if path.stem != "sources"
)


@pytest.mark.parametrize("name", TABLES)
def test_every_row_has_a_source_and_a_certainty(name):
    sources = {row["id"] for row in table.rows("sources")}
    rows = table.rows(name)
    assert len({tuple(row.values()) for row in rows}) == len(rows) > 0
    for row in rows:
        assert None not in row
        assert None not in row.values()
        assert row["source"] in sources
        assert table.certainty(row["certainty"]) is Certainty.RECALLED or row["source"] not in (
            "memory",
            "inferred",
        )


def test_every_build_has_a_known_toolkit_and_every_card_is_found_by_its_name():
    assert [build for build in builds.all_builds() if not toolkits.toolkit(build.cuda)] == []
    assert [
        card.name for card in cards.all_cards() if cards.identify(card.name).capability != card.capability
    ] == []


@pytest.mark.parametrize(
    ("sass", "ptx", "arch", "fit"),
    [
        ("86", "", 89, Fit.RUNS),
        ("86", "", 80, Fit.CARD_TOO_OLD),
        ("90", "", 100, Fit.CARD_TOO_NEW),
        ("100", "", 103, Fit.RUNS),
        ("100", "", 120, Fit.CARD_TOO_NEW),
        ("80", "80", 90, Fit.RUNS),
        ("80", "80", 70, Fit.CARD_TOO_OLD),
        ("90a", "90a", 100, Fit.CARD_TOO_NEW),
        ("100a", "", 103, Fit.CARD_TOO_NEW),
        ("", "100f", 103, Fit.RUNS),
        ("", "100f", 120, Fit.CARD_TOO_NEW),
        ("80 86", "", 87, Fit.CARD_TOO_NEW),
        ("50 70", "", 61, Fit.CARD_TOO_OLD),
        ("", "", 86, Fit.UNKNOWN),
    ],
)
def test_code_against_a_card(sass, ptx, arch, fit):
    assert code_fit(sass.split(), ptx.split(), arch) is fit


@pytest.mark.parametrize(
    ("torch", "cuda", "card", "fit"),
    [
        ("1.4.0", "10.1", "RTX A4000", Fit.CARD_TOO_NEW),  # it has PTX, but its libraries have none
        ("1.4.0", "10.1", "T4", Fit.RUNS),
        ("1.4.0", "10.1", "K40c", Fit.CARD_TOO_OLD),
        ("1.7.0", "11.0", "RTX 3090", Fit.PARTLY),
        ("1.7.1", "11.0", "RTX 3090", Fit.RUNS),
        ("1.13.1", "11.7", "RTX 4090", Fit.PARTLY),
        ("2.0.0", "11.8", "H100", Fit.RUNS),
        ("2.6.0", "12.6", "RTX 5090", Fit.CARD_TOO_NEW),
        ("2.14.1", "12.6", "GTX 1080 Ti", Fit.RUNS),
        ("2.14.1", "13.0", "V100", Fit.CARD_TOO_OLD),
        ("2.3.1", "11.8", "K80", Fit.RUNS),
        ("2.4.0", "11.8", "K80", Fit.PARTLY),
        ("2.7.1", "12.8", "B200", Fit.RUNS),
        ("2.7.1", "12.8", "B300", Fit.PARTLY),
        ("2.10.0", "12.8", "GB10", Fit.PARTLY),
        ("2.8.0", "12.9", "GB300", Fit.RUNS),
        ("2.11.0", "13.0", "Jetson AGX Orin", Fit.CARD_TOO_NEW),
        ("2.16.0", "13.2", "Jetson AGX Orin", Fit.RUNS),
        ("2.16.0", "13.2", "T4", Fit.RUNS),
        ("2.16.0", "13.2", "T4G", Fit.CARD_TOO_OLD),
        ("2.99.0", "13.0", "V100", Fit.UNKNOWN),
        ("2.1.0", "11.8", "RTX 9990", Fit.UNKNOWN),
    ],
)
def test_a_build_against_a_card(torch, cuda, card, fit):
    gpu = cards.identify(card)
    assert judge_torch(Facts(gpus=(gpu,), torch=torch, torch_cuda=cuda, system="linux"), gpu).fit is fit


@pytest.mark.parametrize(
    ("cuda", "driver", "system", "runs"),
    [
        ("10.2", "418.87", "linux", False),
        ("11.8", "450.80.02", "linux", True),
        ("12.4", "525.60.13", "linux", True),
        ("12.4", "527.41", "windows", False),
        ("13.0", "575.57", "linux", False),
    ],
)
def test_a_driver_against_a_toolkit(cuda, driver, system, runs):
    assert toolkits.toolkit(cuda).runs_on(driver, system) is runs


def test_pip_is_kept_from_taking_another_variant_of_a_wheel():
    for build in builds.all_builds():
        if build.package == "wheel" and not build.pypi_default:
            words = build.pip_words("torch")
            assert words[0].endswith(f"+{build.variant}") or {"--no-index", "--index-url"} & set(words)
            assert not {"--no-index", "--index-url"} <= set(words)
            assert words[-1].startswith("https://download.pytorch.org/whl")


@pytest.mark.parametrize(
    ("torch", "variant", "platform", "package", "words"),
    [
        ("1.10.0", "cu113", "linux-x86_64", "torchaudio", ["torchaudio==0.10.0+cu113", "--find-links"]),
        ("2.7.1", "cu128", "linux-aarch64", "torchvision", ["torchvision==0.22.1", "--index-url"]),
        ("2.5.1", "cu124", "linux-aarch64", "torchvision", ["torchvision==0.20.1", "--index-url"]),
        ("2.4.1", "cu124", "linux-aarch64", "torchvision", ["torchvision==0.19.1"]),
        ("1.7.1", "cu102", "windows-x86_64", "torchaudio", ["torchaudio==0.7.2", "--find-links"]),
        ("1.0.1", "cu100", "linux-x86_64", "torchvision", ["torchvision==0.2.2"]),
        ("2.14.1", "cu132", "linux-x86_64", "torchaudio", ["torchaudio==2.11.1"]),
    ],
)
def test_a_companion_alone_is_asked_for_as_a_plan_would(torch, variant, platform, package, words):
    (build,) = (
        one
        for one in builds.of_release(torch)
        if (one.package, one.variant, one.platform) == ("wheel", variant, platform)
    )
    assert build.pip_words(package)[:2] == words


@pytest.mark.parametrize(
    ("name", "capability", "machine"),
    [
        ("NVIDIA Thor", "11.0", "aarch64"),
        ("Jetson AGX Thor", "11.0", "aarch64"),
        ("jetson thor", "11.0", "aarch64"),
        ("DGX Spark", "12.1", "aarch64"),
        ("NVIDIA GB10", "12.1", "aarch64"),
        ("NVIDIA T4G", "7.5", "aarch64"),
        ("Tesla T4", "7.5", "x86_64"),
        ("Orin (nvgpu)", "8.7", "aarch64"),
        ("Xavier", "7.2", "aarch64"),
        ("NVIDIA Tegra X1", "5.3", "aarch64"),
        ("NVIDIA Tegra X2", "6.2", "aarch64"),
        ("NVIDIA B300 SXM6 PC", "10.3", "x86_64"),
    ],
)
def test_a_gpu_is_known_by_the_name_that_programs_print(name, capability, machine):
    gpu = cards.identify(name)
    assert (gpu.capability, cards.machine_of(Facts(gpus=(gpu,)))) == (capability, machine)

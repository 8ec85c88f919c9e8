"""The readers of ELF, PE and fatbin, against the tools that define those formats."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machine_kit import container, library, tool

from torchmend.evidence.machine.binaries import fatbin
from torchmend.evidence.machine.binaries.image import DamagedError, ForeignError, Image
from torchmend.evidence.machine.binaries.opening import open_image, parse_image
from torchmend.knowledge.cuda import shared_objects

seeded = settings(max_examples=300)


def listed(image):
    return [target for one in fatbin.containers(image) for target in one.targets]


def section(data):
    image = Image(data)
    image.fatbin = range(len(data))
    return image


@pytest.mark.slow
def test_nvcc_output_holds_the_targets_that_were_asked_for(nvcc_libraries):
    code = fatbin.own_code(fatbin.containers(open_image(nvcc_libraries["mixed"])))
    assert code.targets == ("sm_75", "sm_90a", "compute_80")
    release = re.search(r"release (\d+\.\d+)", tool("nvcc", "--version"))[1]
    assert shared_objects.cuda_of_ptx_isa(code.ptx_isa) == release.replace("12.6", "12.5")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sm_86", "mixed"])
def test_nvcc_output_is_read_as_cuobjdump_reads_it(nvcc_libraries, name):
    dump = tool("cuobjdump", nvcc_libraries[name])
    entries = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", dump)
    assert entries
    expected = [f"{'sm' if kind == 'elf' else 'compute'}_{arch}" for kind, arch in entries]
    assert listed(open_image(nvcc_libraries[name])) == expected


@pytest.mark.slow
def test_the_empty_cubin_that_linking_adds_is_not_support(nvcc_libraries):
    code = fatbin.own_code(fatbin.containers(open_image(nvcc_libraries["sm_86"])))
    assert (code.targets, code.other_targets) == (("sm_86",), ())


def test_vendor_code_is_told_from_the_librarys_own():
    data = container("sm_37", "sm_75") * 3 + container("sm_35", "sm_75", payload=4096) * 2 + container()
    code = fatbin.own_code(fatbin.containers(section(data)))
    assert (code.targets, code.other_targets) == (("sm_37", "sm_75"), ("sm_35",))


def test_entries_of_unknown_kinds_are_skipped():
    data = bytearray(container("sm_80", "sm_90"))
    data[16] = 8
    assert listed(section(bytes(data))) == ["sm_90"]


targets = st.builds(
    "{}_{}{}".format,
    st.sampled_from(["sm", "compute"]),
    st.integers(20, 130),
    st.sampled_from(["", "a", "f"]),
)


@seeded
@given(st.lists(st.tuples(st.lists(targets, max_size=5), st.sampled_from([0, 8, 24])), max_size=5))
def test_any_run_of_containers_is_listed_in_order_whatever_the_padding(groups):
    data = b"".join(container(*group) + bytes(padding) for group, padding in groups)
    assert listed(section(data)) == [target for group, _ in groups for target in group]


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_elf_symbols_and_needs_are_read_as_binutils_read_them(tmp_path, style):
    names = [f"symbol_{number}" for number in range(300)]
    other = library(tmp_path / "libother.so.2")
    path = library(
        tmp_path / "liba.so",
        defines=names[:200],
        calls=names[200:],
        needs=[other],
        runpath="$ORIGIN:/x",
        flags=[f"-Wl,--hash-style={style}"],
    )
    image = open_image(path)
    undefined = tool("nm", "-D", "--undefined-only", "-j", path).split()
    assert sorted(name for name, _ in image.imports()) == sorted(undefined) == names[200:]
    assert [name for name in names if image.defines(name)] == names[:200]
    assert list(image.needed) == re.findall(r"NEEDED.*\[(.*)\]", tool("readelf", "-d", path))
    assert (image.soname, image.rpath, image.runpath) == ("liba.so", (), ("$ORIGIN", "/x"))


def test_a_windows_library_gives_its_code_imports_and_exports(tmp_path):
    c10 = library(tmp_path / "c10.dll", defines=["beta", "Alpha", "gamma"])
    image = open_image(
        library(
            tmp_path / "ext.pyd",
            calls=["beta"],
            needs=[c10],
            code=container("sm_86") + bytes(8) + container("sm_86"),
        )
    )
    assert listed(image) == ["sm_86", "sm_86"]
    assert "c10.dll" in image.needed
    assert ("beta", "c10.dll") in image.imports()
    assert [open_image(c10).defines(name) for name in ("Alpha", "beta", "gamma", "alpha", "zeta")] == [
        True
    ] * 3 + [False] * 2


@pytest.fixture(scope="module", params=["libsample.so", "sample.dll"])
def sample(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / request.param
    return library(path, defines=["one", "two"], code=container("sm_75", "compute_75") * 2).read_bytes()


def read_everything(data):
    image = parse_image(data)
    return (
        fatbin.own_code(fatbin.containers(image)),
        image.imports(),
        image.defines("one"),
        image.may_import(b"c10"),
    )


@seeded
@given(data=st.data())
def test_a_truncated_library_is_damaged_or_still_read_right(sample, data):
    with contextlib.suppress(DamagedError):
        assert read_everything(sample[: data.draw(st.integers(0, len(sample) - 1))]) == read_everything(
            sample
        )


@seeded
@given(data=st.data())
def test_corruption_raises_only_our_own_errors(sample, data):
    changed = bytearray(sample)
    code = sample.index(b"\x50\xed\x55\xba")
    places = (
        st.integers(0, 1200)
        | st.integers(code, code + 300)
        | st.integers(len(sample) - 1200, len(sample) - 1)
    )
    for at, patch in data.draw(st.lists(st.tuples(places, st.binary(min_size=1, max_size=8)), max_size=8)):
        changed[at : at + len(patch)] = patch
    with contextlib.suppress(DamagedError, ForeignError):
        read_everything(bytes(changed))


@pytest.mark.parametrize("start", [b"\xcf\xfa\xed\xfe", b"INPUT(libncurses.so.6)", b"\x7fELF\1\1"])
def test_other_platforms_and_linker_scripts_are_not_called_damaged(start):
    with pytest.raises(ForeignError):
        parse_image(start + bytes(200))


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("libcudart.so.10.1", "10.1"),
        ("libcudart-1b201d85.so.10.1", "10.1"),
        ("libcudart.so.11.0", "11"),
        ("libcudart.faf08d9a.so.13", "13"),
        ("cudart64_92.dll", "9.2"),
        ("cudart64_102.dll", "10.2"),
        ("cudart64_110.dll", "11"),
        ("cudart64_12.dll", "12"),
        ("libcublas.so.11", None),
    ],
)
def test_the_runtime_librarys_name_gives_its_cuda(name, version):
    assert shared_objects.runtime_version(name) == version

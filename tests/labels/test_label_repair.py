"""`--repair` and `--preview`: what they write, and what they leave alone."""

import json
import shlex

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from label_kit import drawing, named, photo, resized, save, spoiled, write
from PIL import Image

import torchmend
from torchmend.model.recode import Recode, parse


def load(path):
    return np.load(path) if path.suffix == ".npy" else np.array(Image.open(path))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("options", [{}, {"threshold": 128}], ids=["inferred", "stated"])
def test_the_copies_are_the_masks_that_were_meant(tmp_path, options):
    meant = spoiled(tmp_path / "data/masks", tmp_path / "data/images")
    before = contents(tmp_path / "data")
    report = torchmend.labels(tmp_path / "data/masks", 2, repair=tmp_path / "out", **options)
    assert (report.findings, report.repair.written, report.repair.kept) == ((), 5, 1)
    for name, mask in meant.items():
        assert (load(tmp_path / f"out/{name}.png") != mask).mean() < (0.005 if name == "resized" else 1e-9)
    assert contents(tmp_path / "data") == before


MASK = drawing(0, (1, 2))
COLOURS = np.array([[0, 0, 0], [0, 128, 0], [128, 0, 0]], np.uint8)


@pytest.mark.parametrize(
    ("name", "spoilt"),
    [
        ("a.png", MASK + 1),
        ("a b/$x.png", np.array([0, 128, 255], np.uint8)[MASK]),
        ("a.png", COLOURS[MASK]),
        ("a.bmp", np.dstack([MASK] * 3)),
        ("a.tif", (MASK * np.uint16(1000))),
        ("a.npy", MASK.astype(np.int64) + 1),
    ],
)
def test_the_suggested_command_restores_the_mask(cli, tmp_path, name, spoilt):
    save(tmp_path / "my $masks" / name, spoilt)
    (command,) = {
        step.command for one in torchmend.labels(tmp_path / "my $masks", 3).findings for step in one.help
    } - {None}
    assert cli(*shlex.split(command)[1:])[0] == 0
    assert np.array_equal(load(tmp_path / "my $masks_repaired" / name), MASK)


@pytest.mark.parametrize(
    ("options", "new"),
    [
        ({"mapping": "0=1,1=0"}, [1, 0, 2, 9]),
        ({"mapping": ["1-2=0-1", "9:2"]}, [0, 0, 1, 2]),
        ({"mapping": "1-9=1"}, [0, 1, 1, 1]),
        ({"mapping": "other=255"}, [0, 1, 2, 255]),
        ({"mapping": {9: 300}}, [0, 1, 2, 300]),
        ({"threshold": 2}, [0, 0, 1, 1]),
        ({"threshold": 2, "invert": True}, [1, 1, 0, 0]),
    ],
)
def test_the_stated_change_is_made(tmp_path, options, new):
    save(tmp_path / "in/a.png", np.array([[0, 1, 2, 9]], np.uint8))
    torchmend.labels(tmp_path / "in", 3, repair=tmp_path / "out", **options)
    assert load(tmp_path / "out/a.png").tolist() == [new]


@settings(max_examples=40)
@given(st.dictionaries(st.integers(-3, 9), st.integers(-3, 9)), st.none() | st.integers(-1, 255))
def test_a_mapping_reads_back_as_it_is_printed(values, other):
    recode = Recode(values, {0xFF0000: 1}, other)
    assert parse(recode.rules(), None, False) == recode


def test_a_jpeg_becomes_a_png_and_sizes_follow_the_images(tmp_path):
    save(tmp_path / "masks/a.jpg", resized(drawing() * 255, (48, 32)))
    save(tmp_path / "masks/b.png", drawing()[:, :64] * 255)
    for name in "ab":
        photo(tmp_path / f"images/{name}.jpg")
    report = torchmend.labels(tmp_path / "masks", 2, repair=tmp_path / "out")
    assert load(tmp_path / "out/a.png").shape == (64, 96)
    assert named(report) == {"mask-format-mismatch": {"b.png"}}
    assert not torchmend.labels(tmp_path / "masks", 2, repair=tmp_path / "out2", resize=True).findings


def test_what_could_not_be_copied_or_was_erased_is_named(tmp_path):
    save(tmp_path / "in/a.png", drawing() * 255)
    save(tmp_path / "in/faint.png", drawing() * 38)
    write(tmp_path / "in/broken.png", "")
    report = torchmend.labels(tmp_path / "in", 2, repair=tmp_path / "out", threshold=128)
    assert named(report) == {"label-file-unreadable": {"broken.png"}}
    assert named(report, "warning") == {"class-never-labelled": {"faint.png"}}


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("in", "never writes in place"),
        ("in/new", "never writes in place"),
        ("link/new", "never writes in place"),
        ("used", "in use"),
        ("used/x", "in use"),
        ("used/x/y", "cannot write"),
        ("new", "would both become `a.png`"),
    ],
)
def test_a_refused_repair_leaves_nothing(tmp_path, out, message):
    save(tmp_path / "in/a.png", drawing() * 255)
    save(tmp_path / "in/a.jpg", drawing() * 255)
    write(tmp_path / "used/x", "mine")
    (tmp_path / "link").symlink_to("in")
    before = contents(tmp_path)
    with pytest.raises(torchmend.InputError, match=message):
        torchmend.labels(tmp_path / "in", 2, repair=tmp_path / out, threshold=128)
    assert contents(tmp_path) == before
    assert not (tmp_path / "new").exists()


def test_an_interrupted_repair_leaves_nothing(tmp_path):
    for index in range(30):
        save(tmp_path / f"in/{index}.png", drawing(index) * 255)

    def interrupt(done, total):
        if done == 5 and any(tmp_path.glob(".torchmend-*")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        torchmend.labels(tmp_path / "in", 2, repair=tmp_path / "out", jobs=2, progress=interrupt)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize(
    "mask",
    [
        drawing(0, (1, 7)),
        drawing(0, (128, 255)),
        resized(drawing(0, (1, 255)), (144, 96)),
        COLOURS[drawing()],
    ],
    ids=["stray", "three shades", "blurred with ignored", "colours"],
)
def test_no_mapping_is_guessed_where_two_are_plausible(tmp_path, mask):
    save(tmp_path / "in/a.png", mask)
    with pytest.raises(torchmend.InputError, match="--map"):
        torchmend.labels(tmp_path / "in", 2, repair=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_preview_shows_a_single_pixel_of_a_large_mask(tmp_path):
    mask = drawing(size=(1536, 1536))
    mask[1001, 402] = 9
    save(tmp_path / "a.png", mask)
    for _ in range(2):  # the first preview is neither taken for a mask nor in the way
        report = torchmend.labels(tmp_path, 2, preview=tmp_path / "bad.png")
        assert (report.labels.files, report.preview.files) == (1, (str(tmp_path / "a.png"),))
    red = np.argwhere((load(tmp_path / "bad.png") == (255, 0, 0)).all(2))
    assert red.tolist() == [[26 + 1001 // 4, 8 + 402 // 4]]


@pytest.mark.parametrize("shape", [(7,), (1, 5000), (5, 6, 7)])
def test_any_array_can_be_drawn(tmp_path, shape):
    save(tmp_path / "a.npy", np.full(shape, 9))
    torchmend.labels(tmp_path, 2, preview=tmp_path)
    assert (load(tmp_path / "labels-preview.png") == (255, 0, 0)).all(2).any()


def test_the_preview_replaces_no_other_file(tmp_path):
    before = save(tmp_path / "a.png", drawing() * 9).read_bytes()
    with pytest.raises(torchmend.InputError, match="not a preview"):
        torchmend.labels(tmp_path, 2, preview=tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes() == before


@pytest.mark.parametrize("indent", [None, 1])
def test_a_gbk_coco_file_keeps_its_names(tmp_path, indent):
    names = ["猫", "狗"]  # the first is valid UTF-8 too
    data = {
        "images": [{"id": 1, "file_name": "图.jpg", "width": 9, "height": 9}],
        "annotations": [{"id": n, "image_id": 1, "category_id": n, "bbox": [1, 1, 2, 2]} for n in (1, 2)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(names, 1)],
    }
    (tmp_path / "a.json").write_bytes(json.dumps(data, ensure_ascii=False, indent=indent).encode("gbk"))
    torchmend.labels(tmp_path / "a.json", 2, mapping="1-2=0-1", repair=tmp_path / "out")
    copy = json.loads((tmp_path / "out/a.json").read_bytes())
    assert [one["name"] for one in copy["categories"]] == names
    assert copy["images"] == data["images"]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "piéton"), ("cp1251", "кошка"), ("cp932", "自動車"), ("big5", "汽車"), ("gbk", "貓頭鷹")],
)
def test_a_coco_file_in_another_code_page_keeps_its_bytes(tmp_path, encoding, name):
    data = {
        "images": [{"id": 1}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1}],
        "categories": [{"id": 1, "name": name}],
    }
    (tmp_path / "a.json").write_bytes(json.dumps(data, ensure_ascii=False).encode(encoding))
    torchmend.labels(tmp_path / "a.json", 2, mapping="1=0", repair=tmp_path / "out")
    copy = json.loads((tmp_path / "out/a.json").read_text(encoding))
    assert copy["categories"] == [{"id": 0, "name": name}]

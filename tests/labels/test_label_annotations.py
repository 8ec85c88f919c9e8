"""YOLO and COCO annotations."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from label_kit import photo, write

import torchmend

RANGE, NEVER, INVALID = "label-out-of-range", "class-never-labelled", "annotation-invalid"
SOUND = "0 0.5 0.5 0.2 0.2\n\n1 .5 .5 1e-1 1.0\n"


def verdicts(report):
    return [(one.cause, one.severity) for one in report.findings]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("1.0\t0.5 0.5 0.2 0.2", []),
        ("1 0.5 0.5 1.00000001 0.2", []),
        ("1 0.1 0.1 0.9 0.1 0.9 0.9", [(INVALID, "error")]),
        ("1 0.5 0.5 0.2 0.2 0.4 0.4 2 0 0 0", [(INVALID, "error")]),
        ("1 0.5 0.5 -0.001 0.2", [(INVALID, "error")]),
        ("1 0.5 0.5 1.005 0.2", [(INVALID, "warning")]),
        (" \n1 0.5 0.5 0.2 0.2", [(INVALID, "warning")]),
        ("2 0.5 0.5 0.2 0.2", [(RANGE, "error")]),
        ("-1 0.5 0.5 0.2 0.2", [(RANGE, "error")]),
        ("255 0.5 0.5 0.2 0.2", [(RANGE, "error")]),
        ("1e300 0.5 0.5 0.2 0.2", [(RANGE, "error")]),
        ("1 320 240 50 50", [(INVALID, "error")]),
        ("1 0.5 0.5 0.2", [(INVALID, "error")]),
        ("1 0.5 0.5 0.2 0.2 0.97", [(INVALID, "error")]),
        ("1 0,5 0,5 0,2 0,2", [(INVALID, "error")]),
        ("1 nan 0.5 0.2 0.2", [(INVALID, "error")]),
        ("猫 0.5 0.5 0.2 0.2", [(INVALID, "error")]),
        ("1 0.5 0.5 0 0.2", [(INVALID, "warning")]),
    ],
)
def test_a_yolo_row(tmp_path, row, expected):
    path = write(tmp_path / "labels/a.txt", SOUND + row)
    write(tmp_path / "labels/background.txt", "")
    write(tmp_path / "labels/classes.txt", "cat\ndog\n")
    photo(tmp_path / "images/a.jpg")
    report = torchmend.labels(tmp_path, 2)
    assert verdicts(report) == expected
    assert all(str(one.location) == f"{path}:4" for one in report.findings)


BOX, TRIANGLE, SQUARE = "0 .5 .5 .2 .2\n", "0 .1 .1 .9 .1 .9 .9\n", "0 0 0 1 0 1 1 0 1\n"
POSE = "0 .5 .5 .2 .2 .4 .4 2\n"


@pytest.mark.parametrize(
    ("text", "severity", "line"),
    [
        (TRIANGLE + SQUARE + " \n", None, None),
        (POSE + "0 .5 .5 .2 .2 -1 -1 0\n", None, None),
        (TRIANGLE + "0 0 0 .5 0 1 .5 1 1 .5 1\n", None, None),  # every third number could be a visibility
        ("0 .5 .5 .2 .2" + " .3 .3 2" * 2 + "\n0 .5 .5 .2 .2" + " .3 .3 2" * 4, "error", 2),
        (SQUARE + TRIANGLE + BOX, "error", 3),
        (BOX + BOX + SQUARE, "error", 3),
        (TRIANGLE + "0 .1 .1 .9 .1 .9 .9 1\n", "error", 2),  # a confidence after the polygon
        (POSE + "0 .5 .5 .2 .2 .4 .4 2 .3 .3 2\n", "error", 2),
        ("0 10 10 90 10 90 90\n", "error", 1),
        ("0 .5 .5 1.1 .5 .9 .9\n", "warning", 1),  # the box around it is sound, so the loaders take it
        ("0 .1 .5 .3 .5 .9 .5\n", "warning", 1),
    ],
)
def test_the_rows_of_a_yolo_file_must_be_of_one_kind(tmp_path, text, severity, line):
    write(tmp_path / "a.txt", text)
    found = torchmend.labels(tmp_path, 1).findings
    expected = [(INVALID, severity, line)] if severity else []
    assert [(one.cause, one.severity, one.location.line) for one in found] == expected


@pytest.mark.parametrize(("most", "few"), [(BOX, TRIANGLE), (SQUARE, BOX), (POSE, BOX)])
def test_the_yolo_files_of_the_rarer_kind_are_named(tmp_path, most, few):
    for name, text in {"a": most, "b": few, "c": most, "empty": ""}.items():
        write(tmp_path / f"{name}.txt", text)
    (found,) = torchmend.labels(tmp_path, 1).findings
    assert (found.severity, str(found.location), found.related) == ("warning", f"{tmp_path / 'b.txt'}:1", ())


@pytest.mark.parametrize(
    ("size", "keypoints", "is_sound"),
    [
        (2, ".4 .4", True),
        (3, ".4 .4 .8", True),
        (2, "40 40", False),
        (3, "40 40 .8", False),
        (3, "-1 -1 0", False),
    ],
)
def test_the_keypoints_that_a_config_declares_lie_in_the_image(tmp_path, size, keypoints, is_sound):
    config = write(tmp_path / "data.yaml", f"train: images\nval: images\nnc: 1\nkpt_shape: [1, {size}]\n")
    write(tmp_path / "labels/a.txt", f"0 .5 .5 .2 .2 {keypoints}\n")
    photo(tmp_path / "images/a.jpg")
    found = torchmend.check(tmp_path, config=config).findings
    assert [one.severity for one in found if one.cause == INVALID] == ([] if is_sound else ["error"])


@pytest.mark.parametrize(
    ("encoding", "severities"),
    [("utf-8-sig", ["warning"]), ("utf-16", ["error"]), ("utf-16-le", ["error"]), ("gbk", [])],
)
def test_another_encoding_is_read_and_is_reported_if_yolo_cannot(tmp_path, encoding, severities):
    write(tmp_path / "a.txt", SOUND.replace("\n", "\r\n"), encoding)
    write(tmp_path / "coco/a.json", json.dumps(coco([0, 1], [0, 1]), ensure_ascii=False), encoding)
    for path, expected in ((tmp_path, severities), (tmp_path / "coco", [])):
        report = torchmend.labels(path, 2)
        assert [bin.value for bin in report.labels.histogram] == [0, 1]
        assert [one.severity for one in report.findings] == expected


def test_yolo_ids_from_1_are_told_and_shifted(tmp_path):
    write(tmp_path / "in/a.txt", "1 0.50 0.5 0.2 0.2\n2 0.1 0.1 0.1 0.1\n")
    assert "start at 1" in torchmend.labels(tmp_path / "in", 2).findings[0].notes[0]
    assert not torchmend.labels(tmp_path / "in", 2, repair=tmp_path / "out").findings
    assert (tmp_path / "out/a.txt").read_text() == "0 0.50 0.5 0.2 0.2\n1 0.1 0.1 0.1 0.1\n"


@pytest.mark.parametrize(("text", "severity"), [(SOUND, "warning"), ("", "error")])
def test_a_yolo_class_that_never_occurs(tmp_path, text, severity):
    write(tmp_path / "a.txt", text)
    assert verdicts(torchmend.labels(tmp_path, 3)) == [(NEVER, severity)]


def coco(declared, used, **changes):
    return {
        "images": [{"id": 1, "width": 100, "height": 50, "file_name": "图片.jpg"}],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": id, "bbox": [1, 1, 9, 9], "segmentation": [[1, 2]]}
            | changes
            for n, id in enumerate(used)
        ],
        "categories": [{"id": id, "name": f"类别{id}"} for id in declared],
    }


@pytest.mark.parametrize(
    ("data", "classes", "raw_ids", "expected"),
    [
        (coco([1, 2], [1, 2]), 3, True, []),
        (coco([1, 2], [1, 2]), 2, False, [(RANGE, "warning")]),
        (coco([1, 2], [1, 2]), 2, True, [(RANGE, "error")]),
        (coco([1, 2, 3], [1, 3]), 2, False, [(RANGE, "error"), (NEVER, "warning")]),
        (coco([0, 1], [0, 1, 7]), 2, False, [(RANGE, "error")]),
        (coco([0, 1], [0]), 2, False, [(NEVER, "warning")]),
        (coco([0, 1], [0, 1]), 80, False, [(NEVER, "warning")]),
        (coco([0], []), 1, False, [(NEVER, "error")]),
        (coco([0], ["0"]), 1, False, [(INVALID, "error")]),
        (coco([0], [0], image_id=2), 1, False, [(INVALID, "error")]),
        (coco([0], [0, 0], id=5), 1, False, [(INVALID, "error")]),
        (coco([0], [0], bbox=[1, 2, 3]), 1, False, [(INVALID, "error")]),
        (coco([0], [0], bbox=[60, 20, 90, 45]), 1, False, [(INVALID, "warning")]),
        (coco([0], [0], segments_info=[{"category_id": 0}]), 1, False, []),
        ([1, 2], 1, False, [("label-file-unreadable", "error")]),
    ],
)
def test_a_coco_file(tmp_path, data, classes, raw_ids, expected):
    path = write(tmp_path / "a.json", json.dumps(data))
    assert verdicts(torchmend.labels(path, classes, raw_ids=raw_ids)) == expected


def test_a_coco_copy_differs_only_in_its_ids(tmp_path):
    path = write(tmp_path / "a.json", json.dumps(coco([1, 90], [90, 1])))
    report = torchmend.labels(path, 2, raw_ids=True, mapping="1=0,90=1", repair=tmp_path / "out")
    expected = coco([0, 1], [1, 0])
    expected["categories"][0]["name"], expected["categories"][1]["name"] = "类别1", "类别90"
    assert (report.findings, json.loads((tmp_path / "out/a.json").read_text())) == ((), expected)


ANYTHING = st.none() | st.integers() | st.floats() | st.text(max_size=3) | st.lists(st.integers() | st.none())


@settings(max_examples=80)
@given(
    st.dictionaries(st.sampled_from(["id", "image_id", "category_id", "bbox", "width"]), ANYTHING),
    st.integers(0, 2),
)
def test_no_field_of_a_wrong_type_crashes(tmp_path, changes, part):
    data = coco([0, 1], [0, 1])
    list(data.values())[part][0].update(changes)
    assert torchmend.labels(write(tmp_path / "a.json", json.dumps(data)), 2).labels.files == 1

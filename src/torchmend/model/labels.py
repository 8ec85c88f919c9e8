"""A set of labels: where it lies, what the model takes, and what a scan of it found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from torchmend.model.findings import Evidence, Location, Report
from torchmend.model.recode import Recode

Kind = Literal["masks", "yolo", "coco"]
Standing = Literal["class", "ignored", "out-of-range"]

LARGEST_VALUE = 65_535  # values past it, either way, are counted together
NAMED_FILES = 1_000  # for each fault, unless the user asks for more
UNFINISHED_REPAIR = ".torchmend-unfinished"  # lies in a folder that does not hold all its copies yet


@dataclass(frozen=True)
class Scheme:
    """What the loss takes, and what the loader does to a value first, in the order of the fields."""

    classes: int
    ignore: int | None = 255
    as_byte: bool = False
    binarize: bool = False
    reduce_zero: bool = False
    raw_ids: bool = False  # COCO's category ids are the labels
    keypoints: int | None = None  # the columns after a YOLO box
    keypoint_size: int = 3  # 2 where a keypoint has no visibility

    def standing(self, value: int) -> Standing:
        if value == self.ignore:
            return "ignored"
        return "class" if 0 <= value < self.classes else "out-of-range"


@dataclass(frozen=True)
class Doubt:
    """Why the loss may get other values than the files hold, and what that would excuse."""

    text: str
    excuses: Literal["nothing", "numbering", "everything"]


@dataclass(frozen=True, kw_only=True)
class Source:
    """Paths are as the current folder reaches them."""

    kind: Kind
    path: str
    scheme: Scheme
    suffix: str | None = None  # how the names of the labels end
    images: str | None = None
    # A config's loader goes from each image to its label. It finds them by a suffix, or in a list.
    from_images: bool = False
    image_suffix: str | None = None
    listed_in: str | None = None
    whole: bool = True  # false for a part of the data, which may lack a class
    role: str = ""  # train, val or test
    stated: Evidence | None = None  # where the number of classes was read
    doubt: Doubt | None = None


@dataclass(frozen=True)
class Setting:
    """A value in a config that cannot go with the number of classes."""

    message: str
    location: Location
    help: str


@dataclass(frozen=True)
class Configured:
    sources: tuple[Source, ...]
    absent: tuple[Evidence, ...] = ()  # data that the config names and this machine lacks
    conflicts: tuple[Setting, ...] = ()
    notes: tuple[str, ...] = ()


class Flaw(Enum):
    STRAY = auto()  # out of range, and for no reason that the file shows
    BLENDED = auto()  # out of range, along the edges between regions
    NOISY = auto()  # out of range, as lossy compression leaves it
    UNDECLARED = auto()  # a COCO category that the file does not list
    HIDDEN = auto()  # nothing but the background and the ignore value
    CHANNELS = auto()
    COLOURS = auto()
    LOSSY = auto()
    SIZE = auto()
    TURNED = auto()  # the image has an EXIF rotation
    MISNAMED = auto()  # the loader asks for another suffix
    UNREADABLE = auto()
    MISSING = auto()
    MALFORMED = auto()
    MIXED = auto()  # a YOLO file whose rows are of several kinds
    UNLIKE = auto()  # a YOLO file whose rows are of another kind than most files'
    WIDE = auto()  # YOLO labels in UTF-16 or UTF-32
    BORDERLINE = auto()  # only recent releases of Ultralytics take the file
    OUTSIDE = auto()  # a box that is empty or leaves its image
    ERASED = auto()  # a threshold left no foreground
    NOT_COPIED = auto()


OUT_OF_RANGE = (Flaw.STRAY, Flaw.BLENDED, Flaw.NOISY)


@dataclass(frozen=True)
class Instance:
    location: Location
    text: str


@dataclass(frozen=True)
class Group:
    """The files with one flaw: how many, and the first of them by name."""

    count: int
    first: tuple[Instance, ...]


@dataclass(frozen=True)
class Bin:
    value: int
    count: int  # pixels or objects
    files: int
    standing: Standing


@dataclass(frozen=True, kw_only=True)
class Survey:
    source: Source
    files: int
    histogram: tuple[Bin, ...]
    uncounted: int = 0  # fractions, NaN, and values past LARGEST_VALUE
    groups: Mapping[Flaw, Group] = field(default_factory=dict)
    formats: Mapping[str, int] = field(default_factory=dict)
    meant: frozenset[int] = frozenset()  # the values, less those that resizing or compression made
    colours: frozenset[int] = frozenset()  # 0xRRGGBB
    categories: frozenset[int] = frozenset()  # that COCO files declare
    compared: int = 0  # masks whose image was found
    with_ignored: int = 0  # masks that have both a foreground class and the ignore value
    mostly_bright: int = 0  # masks in which values from 128 outnumber the rest
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Repair:
    folder: str
    recode: Recode
    inferred: bool
    written: int
    kept: int  # masks of class numbers, which a threshold spared
    resized: int
    renamed: int


@dataclass(frozen=True)
class Preview:
    path: str
    files: tuple[str, ...]  # in the order of the tiles


@dataclass(frozen=True, kw_only=True)
class LabelsReport(Report):
    """After a repair, `labels` and the findings are about the copies."""

    labels: Survey
    repair: Repair | None = None
    preview: Preview | None = None

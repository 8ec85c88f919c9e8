"""A path that the program reads does not exist."""

import re

from torchmend.causes import moves, running
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Form, Lead, Level, Safety, Test, Trait
from torchmend.causes.forms import near, under
from torchmend.causes.program._scope import drop_if_ordinary
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text, shorten

ABSENT = Sign(
    Role.FAULT,
    r"filenotfounderror",
    r"no such file or directory",
    r"winerror [23]\]",
    r"os error [23]\)",
    r"notadirectoryerror",
    r"isadirectoryerror",
    r"assertionerror: .{0,200}?(?:does not exist|doesnt exist|not exists?|not found"
    r"|is not a valid (?:directory|path|file))",
    r"oserror: .{0,200}?(?:does not exist|not found|is not a checkpoint file)",
    r"valueerror: .{0,200}?(?:file|path|folder|dir\w*|model|checkpoint).{0,100}?does not exist",
    r"no_suchfile",
    r"runtimeerror: unable to open",
    r"the system cannot find the (?:path|file) specified",
    r"系统找不到指定的(?:路径|文件)",
    r"没有那个文件或目录",
    unless=r"cannot open shared object|fatal error|\.so[\d.]*: no such|df: /|amdgpu\.ids",
)
OF_A_DATA_SET = Sign(Role.FAULT, r"images not found.{0,20}?missing path")
_PATH = r"""['"]([^'"]*[\w-][./\\][^'"]+)['"]"""
_WEIGHTS = r"\.(?:pth?|ckpt|safetensors|bin|onnx|gguf|tar)\b|checkpoint|weights|pretrain|models?[/\\]"
_OTHER_KIND = r"(?:not|is)adirectoryerror"
_RELATIVE = Text(
    "a relative path starts at the folder that you run the command in, so start from the project's top "
    "folder or the script's own, or give an absolute path, in quotes if it has spaces"
)


def _path(hit: Hit) -> str:
    return hit.quoted(rf"(?:Error|directory|Errno).*?{_PATH}") or ""


def _is(pattern: str) -> Test:
    return lambda _, hit: re.search(pattern, _path(hit) or hit.quote, re.IGNORECASE)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    drop_if_ordinary(case, hit, lead)
    if path := _path(hit):
        if not hit.near(_OTHER_KIND):
            lead.message = Text("`{path}` does not exist", path=shorten(path, 120))
        lead.details["name"] = path
    elif not hit.says("filenotfound|no such file"):
        lead.doubt(Level.OCCASIONAL)


CAUSE = Cause(
    id="file-not-found",
    title=Text("a file or folder that the program needs does not exist"),
    why=Text("repositories leave out their data and weights, and their configs hold the authors' own paths"),
    seen=("FileNotFoundError: [Errno 2] No such file or directory: 'data/train.json'",),
    fix=(
        Help(
            Text(
                "correct the path in the command or the config, or put the file there; the README's steps "
                "for downloading and preprocessing the data create many such files"
            )
        ),
        Help(_RELATIVE),
        Help(
            Text(
                "if the project should have brought the file, update it and fetch its submodules; if it is "
                "an output, create its folder first"
            ),
            "git pull\ngit submodule update --init --recursive",
        ),
    ),
    check=Check(Text("to check, list that path from the folder where you start the program")),
    safety=Safety.SAFE,
    traits=Trait.LAST_RESORT,
    look_alikes=("model-not-found", "program-not-found", "dataset-empty"),
    sources=("os",),
    signs={ABSENT: Level.LIKELY},
    forms=(
        Form(
            OF_A_DATA_SET,
            Level.TELLING,
            Text("Ultralytics cannot find the data set's images"),
            Text(
                "write absolute paths for `path`, `train` and `val` in the data set's YAML file, since a "
                "relative one starts at Ultralytics' own `datasets` folder"
            ),
        ),
        Form(
            ABSENT,
            None,
            Text("a path is a folder where a file is needed, or the reverse"),
            Text(
                "correct the path in the command or the config; the README shows whether it names a file or "
                "a folder"
            ),
            when=near(_OTHER_KIND),
        ),
        Form(
            ABSENT,
            None,
            None,
            Text("create the parent folder first, or use `os.makedirs(path, exist_ok=True)`"),
            _RELATIVE,
            when=under(
                r"mkdir\(|\.save\w*\(|savefig|to_csv|filehandler|open\(.{1,80},(?:mode=)?[wa][b+]?[,)]", 2
            ),
        ),
        Form(
            ABSENT,
            None,
            None,
            Text("download the model or file that it needs, and put it at that path"),
            Text("update or reinstall the node or extension that the path belongs to"),
            when=running.is_application,
        ),
        Form(
            ABSENT,
            None,
            None,
            Text(
                "the file belongs to an installed package, so reinstall that package, or install the project "
                "from its source with `pip install -e .`"
            ),
            moves.update,
            when=_is(r"-packages[/\\]"),
        ),
        Form(
            ABSENT,
            None,
            None,
            Text(
                "download the pretrained model that the README names, whole, and put it at that path, or set "
                "the path in the config to where it is"
            ),
            Text(
                "if an earlier stage writes it, such as training, run that stage first and make sure that it "
                "finished"
            ),
            _RELATIVE,
            when=_is(_WEIGHTS),
        ),
    ),
    weigh=weigh,
)

"""The removed arguments and methods of torchvision, Pillow and Matplotlib."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from torchmend.evidence.repo.mentions import values
from torchmend.evidence.repo.mentions.python import Found, Module, primary
from torchmend.evidence.repo.mentions.reach import Surroundings
from torchmend.evidence.repo.python_source import text_of
from torchmend.model.source import Mend
from torchmend.model.text import Text

_NAMES_A_FILTER = re.compile(r"\d|[\w.]*\b(?:NEAREST|(?:BI)?LINEAR|(?:BI)?CUBIC)")


def window_title(file: Module, around: Surroundings) -> Iterator[Found]:
    """Only a run that draws comes to it."""
    for call in file.calls("set_window_title"):
        if re.search(r"\bcanvas$", text_of(call.receiver)):
            risk = Text("a figure that pyplot did not make has no `manager`")
            risk_here = risk if around.mentions(r"\bFigure\(|FigureCanvas") else ""
            mend = file.replacing(call.function.children[-1], "manager.set_window_title", risk=risk_here)
            yield Found(call.node, mend, sure=False)


def _renamed(file: Module, given: Node, new: str) -> Mend:
    """`resample=None` meant the default, which is 0, and `interpolation` refuses None."""
    name, value = given.children[0], given.children[-1]
    if text_of(value) in ("False", "None"):
        return Mend((file.without(given),))
    if new == "fill" or _NAMES_A_FILTER.fullmatch(text_of(value)):
        return file.replacing(name, new)
    return file.replacing(given, f"{new}={primary(value)} or 0")


def resample(file: Module) -> Iterator[Found]:
    for call in file.calls("RandomRotation|RandomAffine|rotate|affine"):
        for old, new in (("resample", "interpolation"), ("fillcolor", "fill")):
            if file.callee(call).startswith("torchvision.transforms.") and (given := call.keywords.get(old)):
                yield Found(given, None if new in call.keywords else _renamed(file, given, new))


def version_as_float(file: Module) -> Iterator[Found]:
    """0.10 and all later releases read as 0.1 or 0.2."""
    for call in file.calls("float") if "__version__" in file.text else ():
        cut = re.fullmatch(r"float\(\s*([\w.]+)\[\s*0?\s*:\s*3\s*\]\s*\)", text_of(call.node))
        test = call.node.parent
        if not (cut and test and file.source.resolve(cut[1]) == "torchvision.__version__"):
            continue
        names, needs = file.builtins("tuple", "map", "int")
        numbers = '{}({}({}, {}.split(".")[:2]))'.format(*names, cut[1])
        parts = test.children if test.type == "comparison_operator" else []
        new = [numbers if one == call.node else _as_release(text_of(one)) for one in parts]
        yield Found(call.node, file.replacing(test, " ".join(new), *needs) if new and all(new) else None)


def _as_release(word: str) -> str:
    """A number or an operator of a comparison, for a tuple of numbers. Empty for anything else."""
    if limit := re.fullmatch(r"(\d)(?:\.(\d))?", word):
        return f"({limit[1]}, {limit[2] or 0})"
    return word if word in ("<", "<=", ">", ">=", "==", "!=") else ""


def text_size(file: Module, around: Surroundings) -> Iterator[Found]:
    """The old width began at the first glyph's left edge, and the old height at the top of the line."""
    for call in file.calls("getsize|textsize"):
        owner, name = text_of(call.receiver), values.method(call.node)
        made = text_of(file.value_of(call.receiver))
        if around.mentions(rf"def {name}\("):
            continue
        if name == "getsize" and (re.search(r"(?i)font\d*$", owner) or "ImageFont." in made):
            box = f"{owner}.getbbox{text_of(call.node.children[-1])}"
            new = f"(lambda box: (box[2] - box[0], box[3]))({box})"
            yield Found(call.node, file.replacing(call.node, new) if call.bound("text") else None)
        elif name == "textsize" and (re.search(r"(?i)draw\d*$", owner) or "ImageDraw." in made):
            new = f"{owner}.textbbox((0, 0), {', '.join(map(text_of, call.items))})[2:]"
            mend = file.replacing(call.node, new, risk=Text("the size can differ by some pixels"))
            yield Found(call.node, mend if call.bound("text", "font") else None)

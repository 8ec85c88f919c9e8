"""NumPy's removed methods and arguments."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from torchmend.evidence.repo.mentions import values
from torchmend.evidence.repo.mentions.python import Call, Found, Module, primary
from torchmend.evidence.repo.mentions.reach import Surroundings
from torchmend.evidence.repo.python_source import ancestors, text_of
from torchmend.model.source import Mend, Splice
from torchmend.model.text import Text

_GIVES_BYTES = re.compile(r"tobytes|tostring_a?rgb|readframes|recv|b64decode|getbuffer")
_MAKES_BYTES = re.compile(r"struct\.pack|zlib\.decompress|base64\.\w+")
_MAKES_PLAIN_ARRAY = re.compile(r"numpy\.(?:(?:as)?array|zeros|ones|full|arange|linspace|loadtxt)")
_NEEDS_NO_BRACKETS = ("assignment", "argument_list", "keyword_argument", "return_statement", "list", "tuple")


def _is_array(file: Module, node: Node) -> bool:
    made = values.origin(file, node)
    return values.method(made) in ("astype", "numpy") or values.maker(file, made).startswith(
        ("numpy.", "cv2.", "array.", "PIL.")
    )


def _is_binary_file(file: Module, node: Node) -> bool:
    opened = values.certain_value(file, node)
    if (
        (bound := values.last_binding(file, node))
        and bound.parent
        and bound.parent.type == "as_pattern_target"
    ):
        opened = (bound.parent.parent or opened).children[0]
    if opened.type != "call" or text_of(opened.children[0]).rpartition(".")[2] != "open":
        return False
    return re.fullmatch(r"""['"][r+]*b[r+]*['"]""", text_of(Call(opened).argument(1, "mode"))) is not None


def _is_bytes(file: Module, node: Node) -> bool:
    value = values.certain_value(file, node)
    if value.type != "call":
        return value.type == "string" and "b" in text_of(value.children[0]).lower()
    name, receiver = values.method(value), Call(value).receiver
    return bool(
        _GIVES_BYTES.fullmatch(name)
        or _MAKES_BYTES.fullmatch(values.maker(file, value))
        or text_of(value.children[0]) in ("bytes", "bytearray")
        or (name == "read" and _is_binary_file(file, receiver))
        or (name == "tostring" and _is_array(file, receiver))
    )


def _from_buffer(file: Module, call: Call) -> Mend | None:
    """`fromstring` made a copy, and took a `str` as UTF-8."""
    if call.function.type != "attribute":
        return None
    data, end = call.positional[0], file.offset(call.node.end_byte)
    mend = Mend((file.splice(call.function.children[-1], "frombuffer"), Splice(end - 1, end, ").copy()")))
    if separator := call.keywords.get("sep"):
        mend = Mend((*mend.splices, file.without(separator)))
    if _is_bytes(file, data):
        return mend
    if not values.is_pure(file, data):
        return mend._replace(risk=Text("`frombuffer` fails on a `str`, which `fromstring` took"))
    text = primary(data)
    (is_instance, string), needs = file.builtins("isinstance", "str")
    encoded = f"{text}.encode()"
    if data.type != "string":
        encoded += f" if {is_instance}({text}, {string}) else {text}"
    return Mend((*mend.splices, file.splice(data, encoded)), needs)


def tostring(file: Module, around: Surroundings) -> Iterator[Found]:
    for call in file.calls("tostring|fromstring"):
        if file.callee(call) == "numpy.fromstring":
            given = call.bound("string", "dtype", "count", "sep")
            if given and 0 < len(call.positional) < 4 and given.get("sep", "''") in ("''", '""'):
                yield Found(call.node, _from_buffer(file, call))
        elif text_of(call.node).endswith(".tostring()") and not around.mentions(r"def tostring\("):
            sure = values.maker(file, file.value_of(call.receiver)).startswith("numpy.")
            risk = Text(
                "the source does not show that this is an array, and other objects may lack `tobytes`"
            )
            risk_here = "" if _is_array(file, call.receiver) else risk
            yield Found(
                call.node, file.replacing(call.function.children[-1], "tobytes", risk=risk_here), sure
            )


def _range(file: Module, call: Call, home: str) -> Mend:
    """Masked arrays and matrices keep the method, and `np.ptp` would drop their mask or their shape."""
    array, arguments = call.receiver, text_of(call.node.children[-1])
    as_function = f"{home}.ptp({', '.join(map(text_of, (array, *call.items)))})"
    made_by = values.maker(file, values.certain_value(file, array))
    if _MAKES_PLAIN_ARRAY.fullmatch(made_by) and file.meaning(home, call.node) == "numpy":
        return file.replacing(call.node, as_function)
    if (
        call.plain
        and not call.argument(1, "out")
        and all(values.is_pure(file, one) for one in (array, *call.items))
    ):
        new = f"{text_of(array)}.max{arguments} - {text_of(array)}.min{arguments}"
        is_alone = next(ancestors(call.node)).type in _NEEDS_NO_BRACKETS
        return file.replacing(call.node, new if is_alone else f"({new})")
    return file.replacing(call.node, as_function, risk=Text("`np.ptp` ignores the mask of a masked array"))


def ptp(file: Module, around: Surroundings) -> Iterator[Found]:
    home = next((local or dotted for dotted, local, _ in file.source.imports if dotted == "numpy"), None)
    for call in file.calls("ptp") if not around.mentions(r"def ptp\(") else ():
        if home and call.function.type == "attribute" and not file.callee(call):
            yield Found(call.node, _range(file, call, home), sure=False)


def no_copy(file: Module) -> Iterator[Found]:
    """It fails only when a copy is needed."""
    for call in file.calls("array"):
        flag = call.keywords.get("copy")
        if flag and file.callee(call) == "numpy.array" and text_of(flag.children[-1]) == "False":
            fits = (
                call.function.type == "attribute"
                and call.positional
                and call.bound("object", "dtype", "copy", "order")
            )
            splices = (file.splice(call.function, f"{primary(call.receiver)}.asarray"), file.without(flag))
            yield Found(flag, Mend(splices) if fits else None, sure=False)


def cython_int(file: Module) -> Iterator[Found]:
    """NumPy 2's default integer is `intp` everywhere, and its declarations lack the old name."""
    if file.path.suffix == ".pyx" and (home := re.search(r"cimport numpy(?: as (\w+))?", file.text)):
        for match in re.finditer(rf"(?<![\w.]){home[1] or 'numpy'}\.(int_t)\b", file.text):
            if (node := file.node_at(match.start(1))).type not in ("comment", "string_content"):
                yield Found(node, Mend((Splice(*match.span(1), "intp_t"),)))

"""Base images and install commands in a Dockerfile, with ARG and ENV defaults filled in."""

import re
from collections.abc import Iterator

from torchmend.evidence.repo.commands import logical_lines, specs_in_commands
from torchmend.evidence.repo.specs import Spec
from torchmend.knowledge.cuda import toolkits
from torchmend.model.span import Span

_IMAGES = (
    ("torch", r"pytorch/pytorch:(\d\.\d+(?:\.\d+)?)"),
    ("cuda", r"(?:pytorch/pytorch:\S*?-cuda|nvidia/cuda(?:gl)?:)(\d+\.\d)"),
    ("python", r"[\s/]python:([23]\.\d+)"),
)
_ASSIGNMENT = re.compile(r"""(\w+)=(?:"([^"]*)"|'([^']*)'|(\S*))""")
_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?-([^{}]*))?\}|(\w+))")
_LONGEST_VALUE = 300  # ENV A=$A$A doubles with every line


def _image_specs(line: str) -> Iterator[Spec]:
    for package, pattern in _IMAGES:
        if match := re.search(pattern, line):
            yield Spec(package, Span.starting_with(match[1]))
    month = re.search(r"nvidia/pytorch:(\d\d\.\d\d)", line)
    if month and (cuda := toolkits.container_cuda(month[1])):
        yield Spec("cuda", Span.starting_with(cuda))


def script_lines(text: str) -> Iterator[tuple[int, str]]:
    """Reads a Dockerfile or a shell script, since their assignments and commands look the same."""
    variables: dict[str, str] = {}
    # Docker drops comment lines even inside a continued instruction.
    text = re.sub(r"(?m)(?<=\\\n)[ \t]*#.*$", r"\\", text)
    for number, line in logical_lines(text):
        line = _VARIABLE.sub(lambda m: variables.get(m[1] or m[3]) or m[2] or "$", line.strip())
        instruction, rest, *_ = *line.split(None, 1), "", ""
        instruction = instruction.upper()
        if not line.startswith("#"):
            yield number, line
        if instruction in ("ARG", "ENV", "EXPORT") or _ASSIGNMENT.fullmatch(line):
            if instruction == "ENV" and "=" not in rest:
                line = "=".join(rest.split(None, 1))
            for name, *value in _ASSIGNMENT.findall(line[:2000]):
                variables[name] = "".join(value)[:_LONGEST_VALUE]


def script_specs(text: str) -> Iterator[tuple[int, Spec]]:
    for number, line in script_lines(text):
        is_image = line.upper().split(None, 1)[:1] == ["FROM"]
        yield from ((number, spec) for spec in (_image_specs if is_image else specs_in_commands)(line))

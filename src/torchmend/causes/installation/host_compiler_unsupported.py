"""gcc or MSVC is outside what nvcc or torch accepts."""

from collections.abc import Iterator

from torchmend.causes import symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety, Trait
from torchmend.knowledge.cuda import toolkits
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import PerSystem, Setting
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

TOO_NEW = Sign(
    Role.FAULT,
    r"unsupported gnu version!",
    r"unsupported clang version!",
    r"is greater than the maximum required version by cuda",
)
MSVC = Sign(
    Role.FAULT,
    r"unsupported microsoft visual studio version",
    r"stl1002: unexpected compiler version",
    r"host compiler targets unsupported os",
)
TOO_OLD = Sign(
    Role.FAULT,
    r"too old version of gcc",
    r"is less than the minimum required version by cuda",
    r"unrecognized command[- ]?line option -std=(?:c|gnu)\+\+(?:14|17|20)",
    r"flag is not supported with the configured host compiler",
)
NO_COMPILER = Sign(
    Role.FAULT,
    r"cannot find compiler cl\.exe",
    r"microsoft visual c\+\+ 14\.\d (?:or greater )?is required",
    r"command \[where, cl\] returned non-zero",
)
# How particular pairs of nvcc and gcc fail when no version check stops them.
CLASH = Sign(
    Role.FAULT,
    r"parameter packs not expanded with",
    r"identifier _float(?:32|64|128)x? is undefined",
    r"identifier __builtin_(?:dynamic_object_size|ia32_\w{1,40}|addressof) is undefined",
    r"::_rep::_m_set_sharable\(\)",
    r"mismatched argument pack lengths while expanding",
    r"attribute __malloc__ does not take arguments",
    r"exception specification is incompatible with that of previous function (?:cospi|sinpi|rsqrt)",
)
ABI_WARNING = Sign(Role.HINT, r"may be abi-incompatible with pytorch")


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is TOO_OLD:
        lead.message = Text("the C++ compiler is too old for this torch")
    elif hit.sign is NO_COMPILER:
        lead.message = Text("the build cannot find Microsoft's C++ compiler")
    elif hit.sign is TOO_NEW and (limit := _limit(case, hit)):
        lead.message = Text("this nvcc accepts gcc up to version {limit}", limit=limit)
    elif hit.sign is symptoms.CRASH:
        lead.add(
            Clue.DECISIVE, Text("torch warned that the compiler is incompatible"), case.first(ABI_WARNING)
        )


def _limit(case: Case, hit: Hit) -> str | None:
    kit = toolkits.toolkit(case.facts.nvcc)
    return hit.value_after(r"gcc versions later than (\d\d?)") or (str(kit.max_gcc) if kit else None)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    hit = lead.hit
    if hit and hit.says("is required"):
        yield Help(
            Text(
                'install the Visual Studio Build Tools with their "Desktop development with C++" workload, '
                "and install again in a new terminal"
            )
        )
        yield Help(
            Text("or install a prebuilt wheel of that package, or use an older Python for which it has one")
        )
    elif hit and hit.sign in (MSVC, NO_COMPILER):
        yield Help(
            Text(
                "install the Visual Studio build tools of the toolkit's time, and build from their x64 "
                "Native Tools prompt"
            )
        )
    elif hit and hit.sign is TOO_NEW and (limit := _limit(case, hit)):
        yield Help(
            Text("install gcc {limit}, and build with it", limit=limit),
            Setting({"CC": f"gcc-{int(limit)}", "CXX": f"g++-{int(limit)}"}),
        )


CAUSE = Cause(
    id="host-compiler-unsupported",
    title=Text("the C++ compiler is outside the range that nvcc or torch accepts"),
    why=Text(
        "nvcc parses the host compiler's own headers, so each toolkit has a newest gcc and MSVC; torch's "
        "headers set an oldest"
    ),
    seen=(
        "host_config.h:132:2: error: #error -- unsupported GNU version! gcc versions later than 11 are not "
        "supported!",
        "g++: error: unrecognized command line option '-std=c++17'",
    ),
    fix=(Help(Text("install a compiler that both accept, and name it in `CC` and `CXX`")),),
    wrong_fix=Text("`-allow-unsupported-compiler` hides the check, and the build often fails later"),
    check=Check(Text("to check, ask the compiler for its version"), PerSystem("g++ --version", "cl")),
    safety=Safety.ENVIRONMENT,
    traits=Trait.COMPILING,
    look_alikes=("removed-torch-api", "toolkit-torch-mismatch"),
    explains=("extension-not-built",),
    visible_in="machine",
    sources=("crt/host_config.h", "torch/utils/cpp_extension.py", "c10/util/C++17.h"),
    signs={
        TOO_NEW: Level.SURE,
        MSVC: Level.SURE,
        TOO_OLD: Level.TELLING,
        NO_COMPILER: Level.TELLING,
        CLASH: Level.TELLING,
        symptoms.CRASH: Level.NONE,
    },
    weigh=weigh,
    advise=advise,
)

"""Two packages each load their own OpenMP runtime."""

from torchmend.causes.cause import Cause, Level, Safety, Trait
from torchmend.model.findings import Check, Help
from torchmend.model.remedies import Python, Setting
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

SECOND_COPY = Sign(Role.FAULT, r"omp: error #15: initializing", lasting=True)

CAUSE = Cause(
    id="openmp-runtimes-clash",
    title=Text("two copies of the OpenMP runtime are loaded into one process"),
    why=Text(
        "torch's wheel brings one copy, and another package brings a second, as conda's NumPy does with MKL; "
        "the second one to start ends the process"
    ),
    seen=("OMP: Error #15: Initializing libiomp5.so, but found libiomp5.so already initialized.",),
    fix=(
        Help(Text("make a new environment, and install torch and NumPy there with the same installer")),
        Help(
            Text("to get going meanwhile, allow both; Intel warns that this can crash or give wrong results"),
            Setting({"KMP_DUPLICATE_LIB_OK": "TRUE"}, unsafe=True),
        ),
    ),
    check=Check(
        Text("to check, make both libraries compute in one process"),
        Python("-c", "import numpy, torch; a = numpy.ones((999, 999)); a @ a; torch.tensor(a).exp()"),
    ),
    safety=Safety.ENVIRONMENT,
    traits=Trait.OF_THE_HOST,
    sources=("libiomp5",),
    signs={SECOND_COPY: Level.SURE},
)

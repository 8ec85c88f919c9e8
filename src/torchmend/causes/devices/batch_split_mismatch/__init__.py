"""The batch does not divide as the GPUs need."""

import re
from collections.abc import Iterator

from torchmend.causes import hints
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety
from torchmend.causes.data.shape_mismatch import WRONG_SHAPE
from torchmend.causes.devices.device_index_out_of_range import CHUNKED_SCATTER, NO_SUCH_DEVICE
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

CHUNKS = Sign(
    Role.FAULT,
    r"expected devices and chunk_sizes to be of same length",
    r"given chunk sizes dont sum up to the tensors size",
    r"chunk size must be positive",
)
UNEVEN = Sign(
    Role.FAULT,
    r"only support equal chunk",
    r"divisible by (?:the )?(?:number of |num_?|total )?(?:gpu|devices|world_?size|replicas|n_gpu)",
    r"must be (?:a )?multiple of (?:the )?(?:number of )?(?:gpu|cuda device|world_?size)",
    r"batch_?size % [\w.()]{0,30}(?:gpu|world_size|device)\w{0,12}\)? == 0",
    r"gather got an input of invalid size",
    r"input tensor at index \d+ has invalid shape",
    r"batch[-_]?size.{0,60}?(?:must be|should be|is not|not) (?:evenly )?(?:a )?(?:divisible by"
    r"|multiple of).{0,40}?(?:gpu|device|world|replica|process|worker)",
    r"ims_per_batch \(\d+\) must be divisible",
    r"must divide batch",
    r"must divide im2col_step",
    r"batch % im2col_step_? == 0",
    r"batch_?size % im2col_step == 0",
    r"im2col step must divide",
    r"train_batch_size is not equal to micro_batch_per_gpu",
)
ONE_SAMPLE = Sign(Role.FAULT, r"expected more than 1 value per channel when training")
EMPTY_REPLICA = Sign(Role.FAULT, r"forward\(\) missing \d+ required positional argument")
LATER_REPLICA = Sign(Role.SYMPTOM, r"caught typeerror in replica [1-9]", vagueness=4)


def _replica(hit: Hit) -> int:
    found = re.fullmatch(r"replica (\d+)", (hit.traceback and hit.traceback.reraised_from) or "")
    return int(found[1]) if found else 0


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is NO_SUCH_DEVICE:
        if case.under(hit, r"self\.chunk_sizes|chunk_sizes=") and case.under(hit, "scatter", 2):
            lead.add(
                Clue.DECISIVE,
                Text("the error comes from scattering a batch in chunks of set sizes, one for each GPU"),
                hit,
            )
        elif case.under(hit, CHUNKED_SCATTER) and case.under(hit, "scatter", 2):
            lead.add(Clue.STRONG, Text("the error comes from scattering a batch over the GPUs"), hit)
        lead.message = Text("`chunk_sizes` has more entries than there are GPUs")
    elif hit.sign is EMPTY_REPLICA:
        if _replica(hit):
            lead.add(
                Clue.DECISIVE,
                Text(
                    "replica {replica} got keyword arguments but no part of the batch", replica=_replica(hit)
                ),
                hit,
            )
        elif case.under(hit, "parallel_apply"):
            lead.add(Clue.STRONG, Text("the error comes from a replica of `DataParallel`"), hit)
        elif not hit.frames:  # with frames, a plain wrong call would show
            lead.add(Clue.STRONG, Text("the run uses several GPUs"), hints.many_cards(case))
            lead.weight = lead.weight or Level.OCCASIONAL
    elif hit.sign is WRONG_SHAPE:
        if hit.traceback and (hit.traceback.reraised_from or "").startswith("replica"):
            lead.add(Clue.FAIR, Text("the error comes from a replica of `DataParallel`"), hit)
        lead.add(Clue.STRONG, Text("the same run works on one GPU"), case.first(hints.ONE_CARD_WORKS))
    elif hit.sign is LATER_REPLICA:
        if hit.traceback and hit.traceback.kind and "caught" not in hit.traceback.quote.lower():
            lead.doubt(Level.NONE)  # the replica's own message is there, and says more
        lead.cite(Text("the first replica ran, and a later one did not"), hit)
    elif hit.sign is ONE_SAMPLE:
        lead.message = Text("batch normalisation got a batch of one sample")
    if hit.sign in (UNEVEN, ONE_SAMPLE, EMPTY_REPLICA, WRONG_SHAPE):
        lead.add(
            Clue.STRONG if hit.sign is WRONG_SHAPE else Clue.SLIGHT,
            Text("it fails at the end of an epoch, where the batch is short"),
            case.first(hints.END_OF_EPOCH),
        )


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    if lead.hit and lead.hit.sign in (NO_SUCH_DEVICE, CHUNKS):
        yield Help(
            Text(
                "give `chunk_sizes` one entry for each visible GPU, none below 2, and set the batch size to "
                "their sum"
            )
        )
        yield Help(Text("a smaller total batch changes training, so scale the learning rate with it"))


CAUSE = Cause(
    id="batch-split-mismatch",
    title=Text("the batch does not divide among the GPUs"),
    why=Text(
        "batch and chunk sizes were chosen for the authors' number of GPUs; with another number, or in the "
        "short last batch, a GPU gets one sample or none"
    ),
    seen=(
        "RuntimeError: Expected devices and chunk_sizes to be of same length, but got len(devices) = 2 and "
        "len(chunk_sizes) = 4",
        "ValueError: Expected more than 1 value per channel when training, got input size torch.Size([1, "
        "256, 1, 1])",
    ),
    fix=(
        Help(
            Text(
                "make the batch size a multiple of the number of GPUs, with at least 2 samples for each, "
                "and pass `drop_last=True` to the DataLoader"
            )
        ),
    ),
    check=Check(Text("to check, print the batch's first dimension at the start of `forward`")),
    safety=Safety.RESULTS,
    look_alikes=("device-index-out-of-range", "shape-mismatch"),
    visible_in="source",
    sources=("torch/csrc/cuda/comm.cpp", "torch/nn/functional.py", "torch/nn/parallel/scatter_gather.py"),
    signs={
        CHUNKS: Level.SURE,
        UNEVEN: Level.TELLING,
        ONE_SAMPLE: Level.TELLING,
        EMPTY_REPLICA: Level.NONE,
        WRONG_SHAPE: Level.NONE,
        LATER_REPLICA: Level.USUAL,
        NO_SUCH_DEVICE: Level.NONE,
    },
    weigh=weigh,
    advise=advise,
)

"""An extension launches on the current device, not on its tensor's."""

from torchmend.causes import hints, symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

TRITON_POINTER = Sign(Role.FAULT, r"cannot be accessed from triton \(cpu tensor")
WRONG_CONTEXT = Sign(
    Role.SYMPTOM,
    r"invalid resource handle",
    r"cuda_error_invalid_handle",
    r"invalid device context",
    vagueness=1,
    check=symptoms.RUN_BLOCKING,
)
WRONG_RESULTS = Sign(
    Role.COMPLAINT,
    r"all zeros?",
    r"returns zeros?",
    r"wrong (?:results?|outputs?|values)",
    r"garbage",
    r"tensor\(\[+0[.,0]*\]+, device=cuda:[1-9]",
    r"全(?:是|为)?0",
    r"结果不对",
    near=r"cuda:[1-9]|gpu ?[1-9]|second gpu",
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if raised := hints.extension_raised(case, hit):
        lead.add(Clue.SLIGHT, Text("compiled code from outside torch reported the error"), hit)
    else:
        lead.add(Clue.NONE, Text("the run uses a compiled extension"), case.first(hints.EXTENSION))
    other = case.first(hints.OTHER_CARD)
    if first := case.first(hints.FIRST_CARD_WORKS):
        lead.add(Clue.STRONG, Text("the same run works on the first GPU"), first)
    elif one := case.first(hints.ONE_CARD_WORKS):
        # Much else changes with the number of GPUs, so this is strong only beside an extension's error.
        lead.weight = lead.weight if raised else max(lead.weight, Level.USUAL)
        lead.add(Clue.STRONG if raised else Clue.SLIGHT, Text("the same run works on one GPU"), one)
    elif other:
        lead.add(Clue.STRONG, Text("the run uses a GPU other than the first"), other)
    elif case.facts.gpu_count == 1:
        lead.rule_out(Text("a missing device guard, since there is one GPU"), case.facts.where("gpu_count"))
    else:
        lead.add(Clue.SLIGHT, Text("the run uses several GPUs"), hints.many_cards(case))
    if hit.sign is TRITON_POINTER and (first or other) and not hit.near("device_map|offload"):
        lead.weight = max(lead.weight, Level.LIKELY)
    if hit.sign in (symptoms.CUDNN_FAILED, symptoms.CUDNN_INTERNAL, symptoms.CUBLAS_FAILED) and not first:
        lead.doubt(Level.OCCASIONAL)


CAUSE = Cause(
    id="missing-device-guard",
    title=Text("an extension launches its kernels on the current GPU, not on the GPU that holds its tensors"),
    why=Text(
        "torch's own operators switch to their input's GPU, but an extension or a Triton kernel does so "
        "only if its author wrote a guard; without one it works on `cuda:0` and reads foreign memory "
        "elsewhere"
    ),
    seen=(
        "It works on a single GPU.\nerror in roi_pool_backward_cuda: an illegal memory access was "
        "encountered",
        "python demo.py --device cuda:1\nRuntimeError: CUDA error: an illegal memory access was encountered",
    ),
    fix=(
        Help(
            Text(
                "call `torch.cuda.set_device(local_rank)` first in each process, or wrap the extension's "
                "calls in `with torch.cuda.device(x.device):`"
            )
        ),
        Help(
            Text(
                "for good, put `const at::cuda::OptionalCUDAGuard guard(device_of(input));` first in each "
                "of the extension's entry points, and rebuild"
            )
        ),
    ),
    check=Check(
        Text(
            "to check, run on the second GPU alone as `cuda:0`, with `CUDA_VISIBLE_DEVICES=1`; if that "
            "works and `cuda:1` fails, the guard is missing"
        )
    ),
    safety=Safety.SAFE,
    look_alikes=("launch-size-invalid", "label-out-of-range", "tensors-on-different-devices"),
    visible_in="source",
    sources=("libcudart", "c10/cuda/CUDAGuard.h"),
    signs={
        TRITON_POINTER: Level.OCCASIONAL,
        WRONG_CONTEXT: Level.USUAL,
        WRONG_RESULTS: Level.RARE,
        symptoms.ILLEGAL_ACCESS: Level.OCCASIONAL,
        symptoms.LAUNCH_FAILURE: Level.RARE,
        symptoms.INVALID_ARGUMENT: Level.NONE,
        symptoms.CUDNN_FAILED: Level.NONE,
        symptoms.CUDNN_INTERNAL: Level.NONE,
        symptoms.CUBLAS_FAILED: Level.NONE,
    },
    weigh=weigh,
)

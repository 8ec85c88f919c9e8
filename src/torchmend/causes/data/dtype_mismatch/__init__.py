"""An operation got a number type that it does not take."""

from collections.abc import Iterator

from torchmend.causes import symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

_TYPE = (
    r"(?:c10::|torch\.(?:cuda\.)?|struct c10::|unsigned )?(?:float|double|half|long|int|byte|char|bool"
    r"|bfloat16|short|complex|__int64)"
)
WRONG_TYPE = Sign(
    Role.FAULT,
    rf"expected (?:object of )?scalar type {_TYPE}\w{{0,6}} but (?:found|got)",
    rf"expected (?:object of )?type {_TYPE}\w{{0,12}} but (?:found|got)",
    rf"expected dtype {_TYPE}\w{{0,6}}.{{0,30}}?but got",
    rf"found dtype {_TYPE}\w{{0,6}} but expected",
    rf"not implemented for {_TYPE}(?! backward| sequence| context|er[a-z]|acter|cut)",
    r"input type \([\w.: ]{1,40}\) and (?:weight|bias) type \([\w.: ]{1,40}\) should be the same",
    r"must have the same dtype",
    r"to have the same dtype, but got",
    r"to have (?:one of the following )?scalar types?:? (?:long|int)",
    r"to have the same type as tensor for argument",
    r"tensors used as indices must be long",
    rf"result type {_TYPE}\w{{0,6}} cant be cast to the desired output type",
    r"index put requires the source and destination dtypes match",
    r"expected dtype int64 for index",
    r"one_hot is only applicable to index tensor",
    r"attempting to unscale fp16 gradients",
    r"only supports? fp16 and bf16 data type",
    r"got unsupported scalartype bfloat16",
    r"could not infer output dtype",
    r"can only calculate the mean of floating types",
    r"expected floating point type for target with class probabilities",
    r"only tensors of floating point (?:and complex )?dtype can require gradients",
    r"cannot be converted to type (?:at|c10)::half without overflow",
    r"are unsafe to autocast",
    r"cant convert np\.ndarray of type numpy\.",
    r"mixed dtype \(cpu\)",
)


# For wordings that are not listed above. Messages about shapes, devices and autograd print a tensor's type
# too, so one type alone, or `dtype=` in a printed tensor, says nothing.
ABOUT_TYPES = Sign(
    Role.SYMPTOM,
    r"runtimeerror:",
    line=(
        r"runtimeerror: (?=.{0,200}(?:dtype(?!=)|scalar ?type|c10::(?:half|bfloat)"
        r"|(float|double|half|long|int|byte)tensor.{0,80}\W(?!\1)(?:float|double|half|long|int|byte)tensor"
        r"|(?:must|should|to) be an? (?:torch\.)?(?:cuda\.)?(?:float|double|half|long|int|byte)tensor))"
        r"(?=.{0,200}(?:expected|must|should|match|unsupported|not supported))"
        r"(?!.{0,200}(?:same (?:device|shape|size)|device=|\bshapes? (?:mismatch|must)))"
    ),
    vagueness=3,
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.near(r"(?:cpu_?|impl_cpu_?|layernormkernelimpl) not implemented for half"):
        lead.doubt(Level.LIKELY)
        lead.notes.append(
            Text(
                "a float16 model is running on the CPU; if it should be on a GPU, find out why torch sees "
                "none"
            )
        )


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    hit = lead.hit
    if hit and hit.near(r"nll_loss|type long|must be long|int64 for index|index tensor"):
        yield Help(Text("class labels and indices must be 64-bit integers, so convert them with `.long()`"))
    elif hit and hit.near("double"):
        yield Help(Text("NumPy makes float64 by default, so convert the data with `.float()`"))


CAUSE = Cause(
    id="dtype-mismatch",
    title=Text("an operation got a number type that it does not take"),
    why=Text(
        "torch does not convert between float16, float32, float64 and integers in layers and losses, and "
        "many kernels exist for only some types"
    ),
    seen=(
        "RuntimeError: expected scalar type Long but found Float",
        "RuntimeError: mat1 and mat2 must have the same dtype, but got Half and Float",
    ),
    fix=(
        Help(
            Text(
                "convert the input to the type that the message expects, with `x.to(weight.dtype)`, or run "
                "mixed precision under `torch.autocast`"
            )
        ),
    ),
    check=Check(Text("to check, print the `.dtype` of each tensor in the failing line")),
    safety=Safety.RESULTS,
    look_alikes=("tensors-on-different-devices", "unsupported-precision"),
    sources=("ATen/Dispatch.h", "aten/src/ATen/native/Convolution.cpp"),
    precedence=3,
    signs={WRONG_TYPE: Level.TELLING, ABOUT_TYPES: Level.LIKELY, symptoms.CUDNN_REFUSED: Level.RARE},
    weigh=weigh,
    advise=advise,
)

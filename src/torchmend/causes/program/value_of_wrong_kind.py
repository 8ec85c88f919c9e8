"""A NumPy array, a list or an image is used as a tensor, or the reverse."""

from torchmend.causes import moves, running
from torchmend.causes.cause import Cause, Form, Level, Safety, Trait
from torchmend.causes.forms import only, under, unless
from torchmend.causes.program._scope import drop_if_ordinary
from torchmend.model.findings import Check, Help
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

NOT_A_TENSOR = Sign(
    Role.FAULT,
    r"must be tensor, not (?!nonetype|str)",
    r"expected tensor as element \d+ in argument \d+, but got (?!nonetype)",
    r"received an invalid combination of arguments",
    r"ndarray object has no attribute (?:to|cuda|cpu|dim|detach|unsqueeze|permute|float|numpy|device|numel)",
    r"numpy\.float(?:32|64) object has no attribute (?:cpu|detach|backward)",
    r"has type <class torch\.tensor>, but expected",
    r"cant assign a numpy\.\w+ to a torch",
)
SEQUENCE = Sign(
    Role.FAULT,
    r"tuple object has no attribute (?:shape|size|to|cuda|dim|view|float|log_softmax|detach|dtype|device"
    r"|permute|logits)",
    r"list object has no attribute (?:shape|size|to|cuda|dim|view|float|detach|dtype|device|permute)",
)
MODEL_OUTPUT = Sign(
    Role.FAULT,
    r"str object has no attribute (?:shape|size|dim|view|detach|mean|backward|item|contiguous)",
    r"must be tensor, not str",
)
NOT_AN_IMAGE = Sign(
    Role.FAULT,
    r"img should be pil image",
    r"pic should be (?:pil image|tensor) or ndarray",
    r"should be a torch tensor\. got",
    r"img should be tensor image",
)
ATTACHED = Sign(Role.FAULT, r"cant call numpy\(\) on (?:tensor|variable) that requires grad")
SEVERAL = Sign(
    Role.FAULT,
    r"value of tensor with more than one value is ambiguous",
    r"only one element tensors can be converted to python scalars",
    r"elements cannot be converted to scalar",
)
GYM = Sign(Role.FAULT, r"expected np\.ndarray \(got tuple\)", r"at dim \d \(got 0\)")
AS_AN_ACTION = Sign(Role.FAULT, r"\(<class torch\.tensor>\) invalid")
WRAPPED = Sign(Role.FAULT, r"dataparallel object has no attribute (?P<name>\w+)")
UNWRAPPED = Sign(
    Role.FAULT, r"object has no attribute module(?![a-z_]*[_(])", line=r"attribute '?module'?(?:\W|$)"
)
NOT_JSON = Sign(
    Role.FAULT,
    r"object of type (?:tensor|float32|int64|ndarray|dtype|set|bfloat16|\w+config) is not json serializable",
)
_names_a_file = under(r";[^;]*(?:img|image|path)\w*\.(?:shape|size)", 1)

CAUSE = Cause(
    id="value-of-wrong-kind",
    title=Text("an array, a list or an image is used where a tensor is expected, or the reverse"),
    why=Text(
        "torch does not convert NumPy's arrays or Python's lists by itself, and a model may return several "
        "values where the code expects one"
    ),
    seen=("TypeError: conv2d(): argument 'input' (position 1) must be Tensor, not numpy.ndarray",),
    fix=(
        Help(
            Text(
                "convert the value in the failing line: `torch.as_tensor(x)` makes a tensor, and "
                "`x.cpu().numpy()` or `x.item()` goes back; sizes must be `int`, so divide with `//`"
            )
        ),
    ),
    check=Check(Text("to check, print the `type` of each value in the failing line")),
    safety=Safety.RESULTS,
    traits=Trait.LAST_RESORT,
    precedence=2,
    look_alikes=("dtype-mismatch", "interface-mismatch"),
    sources=("torch/csrc/utils/python_arg_parser.cpp", "torchvision/transforms/functional.py"),
    signs={NOT_A_TENSOR: Level.LIKELY},
    weigh=drop_if_ordinary,
    forms=(
        Form(
            AS_AN_ACTION,
            Level.TELLING,
            Text("the environment was given a tensor as its action, and takes a plain number"),
            Text("return `action.item()` from the policy; `.data[0]` gave a number only before torch 0.4"),
        ),
        Form(
            MODEL_OUTPUT,
            Level.USUAL,
            Text(
                "a model's output is a dictionary, and was used as a tuple, which gives the names of its "
                "fields"
            ),
            unless(
                running.runs_language_model,
                Text(
                    "take its entries by name, or use the model class and the loss that belong to this very "
                    "model"
                ),
            ),
            Text(
                "for a transformers model, pass `return_dict=False`, or read fields such as "
                "`.last_hidden_state`; "
                "transformers before 4.0 returned tuples"
            ),
            when=lambda case, hit: not _names_a_file(case, hit),
        ),
        Form(
            SEQUENCE,
            Level.USUAL,
            Text("a tuple or a list is used as one tensor"),
            Text("take the element that is meant, such as `output[0]`, or join them with `torch.stack`"),
            Text("if a library returns it, install the version that the project names, usually an older one"),
            moves.update,
        ),
        Form(
            NOT_AN_IMAGE,
            Level.TELLING,
            Text("a transform got another kind of image than it takes"),
            Text(
                "order the transforms so that those for PIL images come before `ToTensor`, and `Normalize` "
                "after it; for an array, put `ToPILImage` first"
            ),
            Text("a newer torchvision takes tensors in most transforms"),
        ),
        Form(
            ATTACHED,
            Level.TELLING,
            Text("a tensor that is part of the graph is converted to NumPy"),
            Text("write `x.detach().cpu().numpy()`, or run the code under `torch.no_grad()`"),
        ),
        Form(
            SEVERAL,
            Level.LIKELY,
            Text("a tensor of several values is used as one number"),
            Text(
                "reduce it with `.mean()` or `.any()`, test whether it is absent with `is None`, and create "
                "a "
                "loss such as `nn.MSELoss()` before you call it"
            ),
        ),
        Form(
            GYM,
            Level.LIKELY,
            Text("a tuple is used as an array; from gym 0.26, `reset()` returns one"),
            Text("write `state, _ = env.reset()`, and take five values from `step()`"),
            moves.package(Text("or go back to an older gym"), "gym", "<0.26"),
        ),
        Form(
            WRAPPED,
            Level.TELLING,
            Text("`{name}` is looked up on the parallel wrapper, and not on the model in it"),
            Text("write `model.module.{name}`, or run on one GPU"),
        ),
        Form(
            UNWRAPPED,
            Level.LIKELY,
            Text("the code expects a model that is wrapped for several GPUs"),
            Text("remove `.module` in the failing line, or start the script in its distributed mode"),
        ),
        Form(
            NOT_JSON,
            Level.USUAL,
            Text("a value that JSON does not know is being saved"),
            Text("convert it first, with `.item()`, `.tolist()` or `list()`"),
            only(
                running.runs_language_model,
                Text("if it lies in a library's own config, upgrade transformers and peft together"),
            ),
            moves.update,
        ),
    ),
)

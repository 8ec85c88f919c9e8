"""A rehearsed job cannot scatter its batch, or gather its outputs."""

from torchmend.causes.in_job import Gpus, Said, Values
from torchmend.model.findings import Help
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said:
    if "shapes" in values:
        message = Text(
            "the replicas' outputs differ in more than the batch: {shapes}", shapes=values["shapes"]
        )
        return Said(message, help=[Help(Text("pad each replica's output to one fixed size"))])
    sizes = values["sizes"]
    if len(sizes) != values["cards"]:
        message = Text(
            "`chunk_sizes` has {count} entries, for {cards} GPUs", count=len(sizes), cards=values["cards"]
        )
    else:
        message = Text(
            "`chunk_sizes` does not cut a batch of {batch} into whole chunks", batch=values["batch"]
        )
    evidence = Text(
        "the chunks are {sizes}, and the batch has {batch} samples", sizes=sizes, batch=values["batch"]
    )
    step = Text(
        "give `chunk_sizes` one entry for each visible GPU, none below 2, and set the batch size to their sum"
    )
    return Said(message, [evidence], [Help(step)])

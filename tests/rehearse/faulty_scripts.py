"""Small faulty training scripts, each with its corrected twin.

`«wrong|right»` marks the difference, and `# here` the line at which the fault must be caught. They keep to
Python 3.6, and need two cards.
"""

import re
import textwrap
from typing import NamedTuple

PRELUDE = """\
import os
import torch
import torch.nn.functional as F
from torch import nn
torch.manual_seed(0)
"""


class Script(NamedTuple):
    cause: str
    template: str
    since: tuple = (1, 4)  # the first torch on which it is faulty, and can be seen to be
    alone: bool = False  # it changes the process for good, or needs a launcher
    ranks: int = 0

    def text(self, faulty):
        body = re.sub(
            "«(.*?)\\|(.*?)»", r"\1" if faulty else r"\2", textwrap.dedent(self.template), flags=re.S
        )
        return PRELUDE + body

    @property
    def cards(self):
        """How many real ones it takes."""
        second = re.search(r"cuda:\D?\d|cuda\(\D*[12]|device[=(]«|Parallel|Scatter", self.template)
        return 2 if second else 1

    @property
    def line(self):
        return next(at for at, line in enumerate(self.text(True).splitlines(), 1) if line.endswith("# here"))


MIXED, ORDINAL, LABEL = "tensors-on-different-devices", "device-index-out-of-range", "label-out-of-range"
INDEX, SPLIT = "index-out-of-range", "batch-split-mismatch"

_CHUNKED = """
    from torch.nn.parallel import gather, parallel_apply, replicate
    from torch.nn.parallel._functions import Scatter
    model, batch = nn.Linear(4, 2).cuda(), torch.randn(6, 4).cuda()
    cards = list(range(torch.cuda.device_count()))
    pieces = Scatter.apply(cards, «{}|[2, 4]», 0, batch)  # here
    outputs = parallel_apply(replicate(model, cards), [(piece,) for piece in pieces], None, cards)
    gather(outputs, 0).mean().backward()
    assert model.weight.grad.device == torch.device("cuda:0")
"""
_DDP = """
    import torch.distributed as dist
    rank = int(os.environ["RANK"])
    dist.init_process_group("nccl")
    torch.cuda.set_device({device})
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 3).cuda(), [torch.cuda.current_device()]){wrap}
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(5):
        loss = F.cross_entropy(model(torch.randn(2, 4).cuda()), torch.tensor([0, {label}]).cuda()){loss}
        loss.backward()
        optimizer.step(); optimizer.zero_grad()
        dist.all_reduce(torch.tensor(loss.item()){move}){reduce}
"""


def _ddp(**changes):
    parts = {"device": "rank", "label": "1", "move": ".cuda()", "wrap": "", "loss": "", "reduce": ""}
    return _DDP.format(**parts | changes)


SCRIPTS = {
    "cuda_number": Script(ORDINAL, "x = torch.ones(2).cuda(«2|1»)  # here"),
    "to_string": Script(ORDINAL, "model = nn.Linear(2, 2).to('cuda:«3|1»')  # here"),
    "factory_number": Script(ORDINAL, "x = torch.zeros(2, device=«2|1»)  # here"),
    "set_device": Script(
        ORDINAL, "torch.cuda.set_device(«4|1»)  # here\nassert torch.ones(1).cuda().get_device() == 1"
    ),
    "device_ids": Script(
        ORDINAL,
        """
        model = nn.DataParallel(nn.Linear(2, 2).cuda(), device_ids=[0, 1«, 2, 3|»])  # here
        model(torch.ones(8, 2)).sum().backward()
        """,
    ),
    "hidden_card": Script(
        ORDINAL,
        """
        os.environ["CUDA_VISIBLE_DEVICES"] = "1"
        x = torch.ones(2).to("cuda:«1|0»")  # here
        """,
        alone=True,
    ),
    "mask_from_lengths": Script(
        MIXED,
        """
        lengths = torch.tensor([2, 3]).cuda()
        mask = torch.arange(lengths.max())«|.cuda()» < lengths[:, None]  # here
        """,
    ),
    "input_left_behind": Script(MIXED, "nn.Conv2d(1, 2, 3).cuda()(torch.ones(1, 1, 5, 5)«|.cuda()»)  # here"),
    "model_left_behind": Script(MIXED, "nn.Linear(2, 2)«|.cuda()»(torch.ones(3, 2).cuda())  # here"),
    "labels_left_behind": Script(
        MIXED, "F.cross_entropy(torch.ones(2, 3).cuda(), torch.tensor([0, 1])«|.cuda()»)  # here"
    ),
    "class_weights": Script(
        MIXED,
        """
        loss = nn.CrossEntropyLoss(weight=torch.ones(3))«|.cuda()»
        loss(torch.ones(2, 3).cuda(), torch.tensor([0, 1]).cuda())  # here
        """,
    ),
    "two_cards": Script(MIXED, "torch.ones(2, device='cuda:0') + torch.ones(2, device='cuda:«1|0»')  # here"),
    "noise_in_forward": Script(
        MIXED,
        """
        x = torch.ones(4, 3).cuda()
        y = x + «torch.randn(x.shape)|torch.randn_like(x)»  # here
        """,
    ),
    "concatenation": Script(MIXED, "torch.cat([torch.ones(2).cuda(), torch.zeros(1)«|.cuda()»])  # here"),
    "to_is_not_in_place": Script(
        MIXED,
        """
        x = torch.ones(2, 2)
        «|x = »x.to("cuda")
        x @ torch.ones(2, 2, device="cuda")  # here
        """,
    ),
    "running_total": Script(
        MIXED,
        """
        total = torch.zeros(1)
        total += torch.ones(3).cuda().mean()«|.item()»  # here
        """,
        since=(1, 6),
    ),
    "plain_list_of_layers": Script(
        MIXED,
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = «list|nn.ModuleList»([nn.Linear(2, 2)])
            def forward(self, x):
                return self.layers[0](x)  # here
        Net().cuda()(torch.ones(3, 2).cuda())
        """,
    ),
    "attribute_in_replica": Script(
        MIXED,
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(2, 2)
                «self.mean = torch.ones(2).cuda()|self.register_buffer("mean", torch.ones(2))»
            def forward(self, x):
                return self.layer(x - self.mean)  # here
        nn.DataParallel(Net().cuda())(torch.ones(4, 2)).sum().backward()
        """,
    ),
    "parallel_from_the_wrong_card": Script(
        MIXED,
        """
        model = nn.DataParallel(nn.Linear(2, 2).cuda(«|1»), device_ids=[1, 0])
        model(torch.ones(4, 2))  # here
        """,
    ),
    "hidden_state": Script(
        MIXED,
        """
        rnn = nn.GRU(2, 3).cuda()
        rnn(torch.ones(5, 1, 2).cuda(), torch.zeros(1, 1, 3)«|.cuda()»)[0].sum().backward()  # here
        """,
    ),
    "optimizer_state": Script(
        MIXED,
        """
        model = nn.Linear(2, 2)«|.cuda()»
        optimizer = torch.optim.Adagrad(model.parameters())
        model.cuda()(torch.ones(3, 2).cuda()).sum().backward()
        optimizer.step()  # here
        """,
        alone=True,
    ),
    "card_indices": Script(
        MIXED, "torch.ones(5)[torch.ones(5).cuda().argsort()«|.cpu()»]  # here", since=(1, 13)
    ),
    "numpy": Script(MIXED, "torch.ones(2).cuda()«|.cpu()».numpy()  # here"),
    "lengths": Script(
        MIXED,
        """
        lengths = torch.tensor([3, 2]).cuda()«|.cpu()»
        packed = nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2, 4).cuda(), lengths)  # here
        output, found = nn.utils.rnn.pad_packed_sequence(nn.LSTM(4, 2).cuda()(packed)[0])
        assert output.is_cuda and not found.is_cuda
        """,
        since=(1, 7),
    ),
    "generator": Script(MIXED, "torch.randn(2, device='cuda', generator=torch.Generator(«|'cuda'»))  # here"),
    "shuffling_under_a_default_type": Script(
        MIXED,
        """
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
        loader = torch.utils.data.DataLoader(range(8), 2, shuffle=True«|, generator=torch.Generator("cuda")»)
        assert sum(batch.sum() for batch in loader).item() == 28  # here
        """,
        since=(1, 9),
    ),
    "workers_under_a_default_type": Script(
        "cuda-in-forked-worker",
        """
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
        loader = torch.utils.data.DataLoader(range(4), 2«, num_workers=1, multiprocessing_context="fork"|»)
        assert list(loader)[0].is_cuda  # here
        """,
    ),
    "pinned_card_tensors": Script(
        MIXED,
        """
        data = torch.utils.data.TensorDataset(torch.ones(4, 2)«.cuda()|»)
        batches = list(torch.utils.data.DataLoader(data, batch_size=2, pin_memory=True))  # here
        assert batches[0][0].is_pinned() and batches[0][0].cuda().is_cuda
        """,
    ),
    "labels_from_one": Script(
        LABEL, "F.cross_entropy(torch.ones(3, 3).cuda(), torch.tensor([«1, 2, 3|0, 1, 2»]).cuda())  # here"
    ),
    "negative_label": Script(
        LABEL,
        "F.nll_loss(torch.ones(2, 3).cuda(), torch.tensor([0, -1]).cuda()«|, ignore_index=-1»)  # here",
    ),
    "grey_mask_before_lovasz": Script(
        LABEL,
        """
        logits = nn.Conv2d(3, 2, 1).cuda()(torch.randn(2, 3, 8, 8).cuda())
        mask = torch.zeros(2, 8, 8, dtype=torch.long)
        mask[:, :2], mask[:, 2], mask[:, 7] = 1, «128|1», 255
        mask = mask.cuda()
        loss = F.cross_entropy(logits, mask, reduction="none", ignore_index=255).mean()  # here
        valid = (mask.view(-1) != 255).nonzero().squeeze()
        truth = (mask.view(-1)[valid] == 1).float()
        errors, order = (truth - logits.softmax(1)[:, 1].reshape(-1)[valid]).abs().sort(descending=True)
        truth = truth[order]
        jaccard = 1 - (truth.sum() - truth.cumsum(0)) / (truth.sum() + (1 - truth).cumsum(0))
        jaccard[1:] = jaccard[1:] - jaccard[:-1].clone()
        (loss + errors.dot(jaccard)).backward()
        """,
    ),
    "vocabulary": Script(INDEX, "nn.Embedding(«10|11», 2).cuda()(torch.tensor([[1, 10]]).cuda())  # here"),
    "one_hot": Script(
        INDEX, "torch.zeros(2, «3|4»).cuda().scatter_(1, torch.tensor([[0], [3]]).cuda(), 1.0)  # here"
    ),
    "gather": Script(
        INDEX, "torch.ones(2, 3).cuda().gather(1, torch.tensor([[0], [«-1|2»]]).cuda())  # here"
    ),
    "subscript": Script(INDEX, "torch.ones(2, 4).cuda()[:, torch.tensor([-1, «4|3»]).cuda()]  # here"),
    "logits_in_bce": Script(
        "bce-input-out-of-range",
        "nn.BCELoss()(torch.tensor([2.0, -1]).cuda()«|.sigmoid()», torch.ones(2).cuda())  # here",
    ),
    "sampling_nan": Script(
        "non-finite-values",
        "torch.tensor([[«float('inf')|9.0», 1]]).cuda().softmax(1).multinomial(1)  # here",
    ),
    "bce_under_autocast": Script(
        "dtype-mismatch",
        """
        with torch.autocast("cuda"):
            logits = nn.Linear(2, 1).cuda()(torch.ones(3, 2).cuda())
            F.«binary_cross_entropy|binary_cross_entropy_with_logits»(logits.sigmoid(), torch.ones(3, 1).cuda())  # here
        """,
        since=(2, 3),
    ),
    "flash_attention_only": Script(
        "unsupported-precision",
        """
        from torch.nn.attention import SDPBackend, sdpa_kernel
        q = torch.randn(1, 2, 8, 16, device="cuda", requires_grad=True)
        with sdpa_kernel(SDPBackend.«FLASH|EFFICIENT»_ATTENTION):
            output = F.scaled_dot_product_attention(q, q, q)  # here
        output.sum().backward()
        """,
        since=(2, 3),
    ),
    "too_large": Script(
        "gpu-out-of-memory", "torch.zeros(«300000|3», 300000, device='cuda')  # here", since=(2, 3)
    ),
    "more_chunks_than_cards": Script(SPLIT, _CHUNKED.format("[2, 2, 2]")),
    "chunks_of_another_batch": Script(SPLIT, _CHUNKED.format("[4, 5]")),
    "one_sample_replica": Script(
        SPLIT,
        """
        model = nn.DataParallel(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))).cuda()
        model(torch.randn(«3|4», 2))  # here
        """,
        alone=True,
    ),
    "checkpoint_from_another_card": Script(
        "checkpoint-device-missing",
        """
        import io
        saved = io.BytesIO()
        torch.serialization.register_package(0, lambda storage: "cuda:5", lambda storage, place: None)
        torch.save(torch.ones(2), saved)
        saved.seek(0)
        assert torch.load(saved«|, map_location="cuda:1"»).device == torch.device("cuda:1")  # here
        """,
        alone=True,
    ),
    "cuda_in_dataset": Script(
        "cuda-in-forked-worker",
        """
        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 2
            def __getitem__(self, at):
                return torch.ones(2)«.cuda()|»  # here
        model = nn.Linear(2, 2).cuda()
        for batch in torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context="fork"):
            model(batch.cuda())
        """,
    ),
    "ranks_share_a_card": Script("duplicate-gpu-rank", _ddp(device="«0|rank»", wrap="  # here"), ranks=2),
    "bad_label_on_one_rank": Script(LABEL, _ddp(label="«2 + rank|2»", loss="  # here"), ranks=2),
    "cpu_tensor_in_nccl": Script(MIXED, _ddp(move="«|.cuda()»", reduce="  # here"), ranks=2),
    "unguarded_operator": Script(
        "missing-device-guard",
        """
        import D3D
        x, weight, bias = torch.ones(1, 1, 3, 3, 3).cuda(1), torch.ones(1, 1, 3, 3, 3).cuda(1), torch.ones(1).cuda(1)
        offset = torch.zeros(1, 81, 1, 1, 1).cuda(1)
        «|torch.cuda.set_device(1)»
        y = D3D.deform_conv_forward(x, weight, bias, offset, 3, 3, 3, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 64)  # here
        assert y.item() == 28 and y.device == x.device
        """,
        alone=True,
    ),
}

# The extension that `unguarded_operator` imports. It is never built.
EXTENSION = {
    "ops/setup.py": (
        "from setuptools import setup\nfrom torch.utils.cpp_extension import CUDAExtension\n"
        "setup(ext_modules=[CUDAExtension('{name}', ['kernel.cu'])])\n"
    ),
    "ops/kernel.cu": (
        "#include <torch/extension.h>\n__global__ void fill(float* out) {{ out[threadIdx.x] = 1; }}\n"
        "at::Tensor run(at::Tensor input) {{\n  {guard}\n  auto out = at::empty_like(input);\n"
        "  fill<<<1, 1>>>(out.data_ptr<float>());\n  C10_CUDA_KERNEL_LAUNCH_CHECK();\n  return out;\n}}\n"
    ),
}

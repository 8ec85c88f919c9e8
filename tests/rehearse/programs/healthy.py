"""Correct CUDA code, which must run alike on two virtual cards and on two real ones. Python 3.6.

Prints one JSON object: for each case, "ok", "skipped" or its traceback.
"""

import copy
import gc
import io
import json
import pickle
import sys
import threading
import traceback

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

RELEASE = tuple(int(part) for part in torch.__version__.split(".")[:2])
CPU, FIRST, SECOND = map(torch.device, ("cpu", "cuda:0", "cuda:1"))
CASES = []


def case(since=(1, 4)):
    return lambda function: CASES.append((function, since))


def close(one, other, tolerance=1e-5):
    assert (one.cpu().float() - other.cpu().float()).abs().max().item() <= tolerance, (one, other)


def net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))


@case()
def attributes():
    x = torch.ones(2).cuda(1)
    assert (x.device, x.is_cuda, x.get_device(), x.type()) == (SECOND, True, 1, "torch.cuda.FloatTensor")
    assert "cuda:1" in repr(x) and isinstance(x, torch.cuda.FloatTensor) and x.cuda(1) is x
    assert x.cpu().device == CPU and x.cpu().numpy().sum() == 2 and x.tolist() == [1, 1]
    assert x[0].device == x.data.device == x.detach().device == x.long().device == (2 - x).device == SECOND
    assert (x == 1).device == (x**2).device == (1 / x).device == (~(x > 0)).device == (-x).device == SECOND
    assert torch.zeros(2).type_as(x).is_cuda and torch.zeros(2).to(x).device == SECOND
    assert x.type(torch.FloatTensor).device == CPU and x.cpu().type("torch.cuda.LongTensor").device == FIRST
    assert x.to("cuda", torch.float64, True, True).device == FIRST and x.half().float().device == SECOND
    assert x.type(torch.long).device == x.to(torch.int32).device == x.max(0)[1].device == SECOND


@case()
def factories():
    x = torch.ones(2, device=1)
    for made in (
        torch.tensor([1.0], device="cuda:1"),
        torch.as_tensor([1], device=SECOND),
        torch.as_tensor(x),
        torch.tensor(x),
        torch.arange(3, device=SECOND),
        torch.eye(2, device=SECOND),
        torch.randperm(3, device=SECOND),
        torch.linspace(0, 1, 3, device=SECOND),
        torch.empty(0, device=SECOND),
        torch.zeros_like(x),
        torch.ones_like(x.cpu(), device=SECOND),
        x.new_zeros(3),
        x.new_tensor([1]),
        x.new(2, 3),
        x.new([1, 2]),
        x.new_full((2,), 1),
        F.one_hot(x.long(), 3),
        F.pad(x, (1, 1)),
    ):
        assert made.device == SECOND, made
    assert torch.zeros_like(x, device="cpu").device == torch.tensor([x[0], x[1]]).device == CPU
    assert torch.tensor([1.0], device="cuda", requires_grad=True).is_leaf
    assert torch.cuda.FloatTensor(2, 3).device == torch.cuda.LongTensor([1]).device == FIRST
    host = torch.ones(2)
    assert torch.as_tensor(host, device="cuda").is_cuda and not host.is_cuda


@case()
def what_may_cross_devices():
    x, host = torch.ones(3, 2).cuda(), torch.ones(3, 2)
    assert (x * torch.tensor(2.0)).is_cuda and (torch.tensor(2.0) + x).is_cuda
    assert x[torch.tensor([0, 1])].is_cuda and x[host > 0].is_cuda and x[[0, 1]].is_cuda
    x[torch.tensor([0])], x[1], x[x > 5] = 2, host[0], 0
    host[0], host[1, 1] = x[0], x[0, 0]
    assert not host.copy_(x).is_cuda and x.copy_(host.cuda(1)).device == FIRST
    assert host[x.long().max() - 2].device == host.view_as(x).device == host.expand_as(x).device == CPU
    assert x.masked_fill(x > 0, torch.tensor(1.0)).is_cuda and not host.fill_(x[0, 0]).is_cuda


@case()
def a_number_goes_where_cpu_indices_say():
    x = torch.ones(3, 2).cuda().requires_grad_()
    y = x * 2
    y[[0]], y[:, torch.tensor([-1])], y[torch.eye(3, 2) > 0] = 5, 6.0, True
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([[1, 6], [2, 1], [2, 6]], [[0, 0], [2, 0], [2, 0]])


@case()
def gradients_go_home():
    host, far = torch.ones(2, requires_grad=True), torch.ones(2, device=SECOND, requires_grad=True)
    number = torch.tensor(2.0, requires_grad=True)
    seen = []
    far.register_hook(lambda gradient: seen.append((gradient * far).device))
    ((host.cuda() * far.to(0)) * number).cpu().sum().backward()
    assert (host.grad.device, far.grad.device, number.grad.device, seen) == (CPU, SECOND, CPU, [SECOND])
    target = torch.zeros(2, 2).cuda()
    target[0] = host * 2
    target.sum().backward()
    close(host.grad, torch.tensor([4.0, 4]))
    (slope,) = torch.autograd.grad((far.cuda(0) ** 3).sum(), far, create_graph=True)
    assert slope.device == SECOND
    (slope * far).sum().backward()


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        assert gradient.is_cuda and gradient.device == x.device
        return gradient * (torch.full(x.shape, 2.0).cuda() + x * 0)


@case()
def custom_functions_and_checkpoints():
    model, x = net().cuda(1), torch.ones(2, 4, device=SECOND, requires_grad=True)
    for how in [{}] if RELEASE < (2, 0) else [{"use_reentrant": True}, {"use_reentrant": False}]:
        Doubled.apply(checkpoint(model, x, **how)).sum().backward()
    assert x.grad.device == model[0].weight.grad.device == SECOND


@case()
def modules_and_copies():
    model = net()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    model.to(1)
    assert optimizer.param_groups[0]["params"][0].device == SECOND
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin(torch.ones(1, 4).cuda(1)).device == SECOND
    assert copy.deepcopy(torch.ones(1).cuda(1)).device == SECOND
    assert pickle.loads(pickle.dumps(torch.tanh)) is not None
    model[0].weight.data = torch.ones(8, 4).cuda()
    assert model[0].weight.device == FIRST and model.cpu()[0].weight.device == CPU
    model.cuda().load_state_dict(net().state_dict())
    assert model[0].weight.device == FIRST


@case()
def saving_and_loading():
    for how in [{}] if RELEASE < (1, 6) else [{}, {"_use_new_zipfile_serialization": False}]:
        for place, device in (
            (None, SECOND),
            ("cpu", CPU),
            (FIRST, FIRST),
            ({"cuda:1": "cuda:0"}, FIRST),
            (lambda storage, _: storage, CPU),
            (lambda storage, _: storage.cuda(0), FIRST),
        ):
            file = io.BytesIO()
            torch.save({"x": torch.arange(3.0).cuda(1)}, file, **how)
            file.seek(0)
            trusted = {"weights_only": False} if how and RELEASE >= (2, 6) else {}  # 2.16 insists on it
            loaded = torch.load(file, map_location=place, **trusted)["x"]
            assert (loaded.device, loaded.tolist()) == (device, [0, 1, 2]), (how, place, loaded)


def trained(device, optimizer, **options):
    model = net().to(device)
    x, y = torch.randn(6, 4).to(device), torch.randint(3, (6,)).to(device)
    optimizer = optimizer(model.parameters(), lr=0.1, **options)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    for _ in range(3):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
    optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    optimizer.step()
    return loss


@case()
def optimisers_give_the_cpus_loss():
    for optimizer in (torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop, torch.optim.Adadelta):
        close(trained(SECOND, optimizer), trained(CPU, optimizer))
    close(trained(FIRST, torch.optim.SGD, momentum=0.9), trained(CPU, torch.optim.SGD, momentum=0.9))


@case((2, 4))
def fused_adam():
    close(trained(FIRST, torch.optim.AdamW, fused=True), trained(CPU, torch.optim.AdamW))


@case()
def a_model_on_two_cards():
    model = net()
    model[0].cuda(0), model[2].cuda(1)
    optimizer = torch.optim.Adam(model.parameters())
    model[2](model[0](torch.ones(2, 4).cuda()).to(1)).sum().backward()
    if RELEASE >= (1, 7):
        nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    assert optimizer.state[model[2].bias]["exp_avg"].device == SECOND


@case()
def data_parallel_gives_one_cards_gradients():
    alone, x = net().cuda(), torch.randn(5, 4)
    both = nn.DataParallel(net().cuda())
    alone(x.cuda()).pow(2).sum().backward()
    output = both(x)
    output.pow(2).sum().backward()
    assert output.device == both.module[0].weight.grad.device == FIRST
    close(both.module[0].weight.grad, alone[0].weight.grad)
    recurrent = nn.DataParallel(nn.Sequential(nn.BatchNorm1d(3), nn.Conv1d(3, 2, 1)).cuda(1), [1, 0])
    recurrent(torch.randn(4, 3, 2).cuda().requires_grad_()).sum().backward()


@case()
def recurrent_and_attention_layers():
    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        layer = kind(3, 4, 2, bidirectional=True, dropout=0.1).cuda(1)
        layer.flatten_parameters()
        packed = nn.utils.rnn.pack_padded_sequence(torch.randn(5, 2, 3).cuda(1), [3, 5], enforce_sorted=False)
        output, lengths = nn.utils.rnn.pad_packed_sequence(layer(packed)[0])
        (output.sum() + layer(torch.randn(5, 2, 3).cuda(1))[0].sum()).backward()
        assert (output.device, lengths.device, layer.weight_hh_l0.grad.device) == (SECOND, CPU, SECOND)
    model, x = nn.Transformer(16, 2, 1, 1, 8).cuda(1), torch.randn(4, 2, 16).cuda(1)
    model(x, x, tgt_mask=model.generate_square_subsequent_mask(4).cuda(1)).sum().backward()
    with torch.no_grad():
        assert model.eval()(x, x).device == SECOND
    scores = torch.randn(6, 2, 4, requires_grad=True).cuda().log_softmax(2)
    F.ctc_loss(scores, torch.ones(2, 2).long().cuda(), torch.tensor([6, 6]), torch.tensor([2, 1])).backward()


@case()
def vision_layers():
    x = torch.randn(2, 4, 6, 6, device=SECOND, requires_grad=True)
    for layer in (
        nn.Conv2d(4, 4, 3, groups=2),
        nn.ConvTranspose2d(4, 2, 2),
        nn.BatchNorm2d(4),
        nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
        nn.GroupNorm(2, 4),
        nn.MaxPool2d(2),
        nn.AdaptiveAvgPool2d(1),
        nn.Upsample(scale_factor=2, mode="bilinear", align_corners=False),
        nn.Dropout2d(),
        nn.PReLU(),
        nn.utils.spectral_norm(nn.Conv2d(4, 2, 1)),
    ):
        layer.cuda(1)(x)[:, :1].mean().backward()
    assert x.grad.device == SECOND


@case()
def sparse_gradients():
    table = nn.Embedding(5, 2, sparse=True).cuda(1)
    optimizer = torch.optim.SparseAdam(list(table.parameters()))
    table(torch.tensor([1, 2]).cuda(1)).sum().backward()
    optimizer.step()
    assert table.weight.grad.device == SECOND
    matrix = torch.sparse_coo_tensor([[0, 1], [1, 0]], [1.0, 2], (2, 2), device=SECOND)
    assert torch.sparse.mm(matrix, torch.ones(2, 2).cuda(1)).device == SECOND
    assert torch.sparse.mm(torch.eye(2).to_sparse().cuda(), torch.ones(2, 2).cuda()).device == FIRST


@case()
def devices_streams_and_threads():
    with torch.cuda.device(1):
        assert torch.ones(1).cuda().device == SECOND and torch.cuda.current_device() == 1
        seen = []
        thread = threading.Thread(target=lambda: seen.append((torch.ones(1).cuda() + 1).device))
        thread.start(), thread.join()
    assert seen == [FIRST] and torch.cuda.current_device() == 0
    start, end, stream = torch.cuda.Event(True), torch.cuda.Event(True), torch.cuda.Stream(1)
    start.record()
    with torch.cuda.stream(stream):
        assert torch.cuda.current_stream() == stream and torch.zeros(1, device="cuda").device == SECOND
    torch.cuda.current_stream().wait_stream(stream)
    end.record(), torch.cuda.synchronize(), torch.cuda.empty_cache(), torch.cuda.manual_seed_all(1)
    assert start.elapsed_time(end) >= 0 and torch.cuda.max_memory_allocated() >= 0
    torch.cuda.set_rng_state_all(torch.cuda.get_rng_state_all())
    assert torch.cuda.get_device_name(0) and torch.cuda.get_device_capability(1)[0] > 2
    assert torch.rand(1, device="cuda", generator=torch.Generator("cuda").manual_seed(1)).is_cuda


@case()
def loaders():
    data = TensorDataset(torch.ones(4, 2))
    for workers in (0, 2):
        for (batch,) in DataLoader(data, 2, shuffle=True, num_workers=workers, pin_memory=True):
            assert batch.is_pinned() and batch.cuda(non_blocking=True).is_cuda


@case()
def the_default_tensor_type():
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    try:
        model = nn.Linear(2, 2)
        assert (model(torch.ones(2)) + torch.Tensor([1, 2]) + torch.tensor([1.0, 2])).is_cuda
        assert not torch.FloatTensor([1]).is_cuda and not torch.ones(1, device="cpu").is_cuda
    finally:
        torch.set_default_tensor_type("torch.FloatTensor")
    assert not torch.Tensor([1]).is_cuda


@case((2, 3))
def the_default_device():
    with torch.device("cuda:1"):
        assert nn.Linear(2, 2).weight.device == torch.tensor([1]).device == SECOND
    torch.set_default_device("cuda")
    try:
        assert torch.tensor([1]).device == torch.ones(1).device == FIRST
        assert torch.ones(1, device="cpu").device == CPU
    finally:
        torch.set_default_device(None)
    with torch.device("meta"):
        model = nn.Linear(2, 2)
    assert model.to(torch.half).weight.is_meta and model.to_empty(device="cuda:1").weight.device == SECOND
    assert torch.ones(1).cuda().to("meta").is_meta


@case((1, 6))
def the_scaler_runs():
    model, scaler = net().cuda(), torch.cuda.amp.GradScaler()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with torch.cuda.amp.autocast():
        loss = F.mse_loss(model(torch.ones(2, 4).cuda()), torch.ones(2, 3).cuda())
    scaler.scale(loss).backward(), scaler.unscale_(optimizer), scaler.step(optimizer), scaler.update()
    assert model.half()(torch.ones(2, 4).cuda().half()).dtype == torch.half


@case((2, 3))
def autocast_has_cudas_types():
    model, x = net().cuda(), torch.ones(2, 4).cuda()
    for dtype in (torch.float16, torch.bfloat16):
        with torch.autocast("cuda", dtype):
            y = model(x)
            assert y.dtype == (x @ x.T).dtype == dtype and (x.cpu() @ x.cpu().T).dtype == torch.float32
            assert y.softmax(1).dtype == y.sum().dtype == F.layer_norm(y, [3]).dtype == torch.float32
            nn.LSTM(3, 2).cuda()(y[None])[0].sum().backward()
    scaler, optimizer = torch.cuda.amp.GradScaler(2.0**40), torch.optim.SGD(model.parameters(), 0.1)
    with torch.autocast("cuda"):
        loss = model(x).sum()
    scaler.scale(loss).backward(), scaler.step(optimizer), scaler.update()
    assert scaler.get_scale() == 2.0**39


def _scriptable(x):
    return torch.relu(x) + torch.ones(2, device=x.device)


@case()
def torchscript():
    x = torch.ones(2, device=SECOND, requires_grad=True)
    script = getattr(torch.jit, "script", None) or torch.jit._script.script  # 2.16 dropped the public name
    (script(_scriptable)(x) * x).sum().backward()
    assert script(net().cuda(1))(torch.ones(1, 4).cuda(1)).device == x.grad.device == SECOND


@case((2, 3))
def newer_modes():
    x = torch.randn(3, 4).cuda(1)
    with torch.inference_mode():
        q = x.view(1, 1, 3, 4)
        assert F.scaled_dot_product_attention(q, q, q, dropout_p=0.1).device == SECOND
        assert net().cuda(1)(x).device == F.dropout(x).device == SECOND
        assert x.cpu().view_as(x).device == x.cpu().device == CPU and x.to(0).device == FIRST
    assert torch.vmap(torch.func.grad(lambda row: (row * row).sum()))(x).device == SECOND
    assert torch.compile(net().cuda(1))(x).device == SECOND
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
        x.sum()


@case((2, 3))
def memory_is_counted():
    torch.cuda.reset_peak_memory_stats(1)
    before = torch.cuda.memory_allocated(1)
    x = torch.empty(1 << 20, dtype=torch.uint8, device=SECOND)
    view, small = x[:5], torch.ones(1, device=SECOND)
    del x
    assert torch.cuda.memory_allocated(1) - before == (1 << 20) + 512
    del view, small
    assert torch.cuda.memory_allocated(1) == before == torch.cuda.max_memory_allocated(1) - (1 << 20) - 512


@case()
def legacy_types_tell_the_card_from_the_host():
    x = torch.ones(2)
    assert isinstance(x, torch.FloatTensor) and not isinstance(x.cuda(), torch.FloatTensor)
    assert not isinstance(x, torch.cuda.FloatTensor) and not isinstance(x.cuda(), torch.cuda.LongTensor)


@case()
def a_graph_convolution():
    at, weights = torch.tensor([[0, 1], [1, 2]]).cuda(), torch.ones(2).cuda()
    for adjacency in (torch.eye(3).to_sparse().cuda(), torch.cuda.sparse.FloatTensor(at, weights, (3, 3))):
        x = torch.ones(3, 2, device=FIRST, requires_grad=True)
        torch.spmm(adjacency, x).sum().backward()
        assert x.grad.device == adjacency.t().device == FIRST


@case()
def weight_norm():
    layer = nn.utils.weight_norm(nn.Linear(4, 2)).cuda(1)
    layer(torch.ones(3, 4).cuda(1)).sum().backward()
    assert layer.weight.device == layer.weight_g.grad.device == SECOND


@case()
def a_size_read_from_a_card_gives_no_device():
    n = torch.tensor([2, 3]).cuda(1).max()
    for made in (torch.arange(n), torch.zeros(n, 2), torch.zeros((n, 2)), torch.randperm(n), torch.eye(n)):
        assert made.device == CPU
    assert torch.arange(n, device=FIRST).device == FIRST
    assert torch.arange(n, out=n.new()).device == SECOND


@case()
def a_module_hook_keeps_its_gradient():
    model, kept = net().cuda(1), []
    model[1].register_backward_hook(lambda module, before, after: kept.append(after[0]))
    model(torch.ones(2, 4).cuda(1)).sum().backward()
    assert (kept[0] * torch.ones(8).cuda(1)).device == SECOND


@case()
def sums_across_cards_and_the_profiler():
    from torch.cuda import comm

    with torch.autograd.profiler.profile(use_cuda=True):
        total = comm.reduce_add([torch.ones(2).cuda(0), torch.ones(2).cuda(1)], 1)
    assert (total.device, total.tolist()) == (SECOND, [2, 2])


@case()
def a_collection_of_garbage_leaves_the_device():
    kept = torch.ones(2).cuda(1)
    cycle = [getattr(kept, "untyped_storage", kept.storage)()]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert kept.device == SECOND


def outcome(function, since):
    if since > RELEASE:
        return "skipped"
    try:
        function()
    except Exception:
        return traceback.format_exc()
    return "ok"


if __name__ == "__main__":
    chosen = [one for one in CASES if one[0].__name__ in sys.argv[1:] or len(sys.argv) == 1]
    print(json.dumps({function.__name__: outcome(function, since) for function, since in chosen}))

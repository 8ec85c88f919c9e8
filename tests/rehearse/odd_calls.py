"""One-line uses of torch, by the first release that has them. They keep to Python 3.6, and need two GPUs.

`x` lies on a GPU and `host` on the CPU, and `on_gpu` and `on_cpu` are generators. programs/statements.py has
the other names.
"""

import textwrap

ANY = (1, 4)
BY_TYPE, BY_DEVICE = "torch.set_default_tensor_type(cuda.FloatTensor); ", "torch.set_default_device('cuda'); "


def lines(text, *starts):
    return [start + line for start in starts or [""] for line in textwrap.dedent(text).strip().splitlines()]


LEGAL = {
    ANY: lines("""
        assert host.to(np.int64(1)).device == host.cuda(np.int64(1)).device == torch.device("cuda:1")
        assert host.to(tensor=x).is_cuda and host.type_as(other=x).is_cuda and not host.to(None).is_cuda
        assert cuda.FloatTensor(size=(2, 3)).is_cuda
        x.record_stream(cuda.current_stream(-1)); cuda.synchronize(-1); cuda.Stream.priority_range()
        assert cuda.default_stream().cuda_stream == 0 != cuda.Stream(-1).cuda_stream
        event = cuda.Event(); event.record(); assert event.device == x.device
        with cuda.stream(None): pass
        cuda.profiler.start(); cuda.cudart().cudaProfilerStop()
        with torch.autograd.profiler.emit_nvtx(): x + 1
        torch.set_default_tensor_type(t=cuda.FloatTensor); assert torch.tensor([host[0, 0]]).is_cuda
        assert not torch.tensor([x[0, 0]]).is_cuda and torch.tensor([1], device="cuda", pin_memory=True).is_cuda
        torch.rand(2, device="cuda", generator=cuda.default_generators[0])
        torch.rand(2, device="cuda:1", generator=on_gpu); torch.poisson(x, on_gpu); host.normal_(generator=on_cpu)
        torch.set_default_tensor_type(cuda.FloatTensor); torch.rand(2, device="cpu", generator=on_cpu)
        torch.set_default_tensor_type(cuda.FloatTensor); list(DataLoader(range(4), 2)), list(SubsetRandomSampler([1]))
        torch.set_default_tensor_type(cuda.FloatTensor); list(WeightedRandomSampler([1, 2], 3))
    """),
    (1, 7): lines("""
        assert cuda.comm.gather([x, x.cuda(1)], out=torch.empty(4, 3).cuda()).sum() == 12
        assert cuda.comm.scatter(x, out=[torch.zeros(1, 3).cuda(one) for one in (0, 1)])[1].sum() == 3
        assert cuda.comm.broadcast(x, out=[torch.zeros(2, 3).cuda(1)])[0].sum() == 6
        assert cuda.memory_stats().get("num_alloc_retries") == 0
        assert x.as_subclass(type("Image", (torch.Tensor,), {})).to(1).sum().device.index == 1
    """),
    (2, 0): [
        *lines("""
            assert nn.LazyLinear(2).cuda()(x).is_cuda
            assert type("Image", (torch.Tensor,), {})([1.0]).cuda().is_cuda
            torch.func.jacrev(lambda one: one.cuda() * 2)(host)
            torch.func.grad(lambda number: (number * x).sum())(torch.tensor(1.0))
            ad = torch.autograd.forward_ad; ad.enter_dual_level(); ad.make_dual(host.requires_grad_(), host.detach()).cuda(); ad.exit_dual_level()
            assert cuda.mem_get_info(1)[1] == cuda.get_device_properties(1).total_memory
            cuda.utilization(), cuda.memory_usage(), cuda.get_allocator_backend(), cuda.memory_snapshot()
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]): x + 1
            torch.set_default_device("cuda"); torch.normal(0, 1, (2,), generator=on_cpu)
            torch.set_default_device("cuda"); torch.rand(0, generator=on_cpu)
            assert torch.linalg.norm(x).is_cuda and torch.fft.rfft(x).is_cuda and torch.special.expit(x).is_cuda
            torch.set_default_tensor_type(cuda.FloatTensor); torch.set_default_device("cpu"); torch.rand(2, generator=on_cpu)
        """),
        *lines(
            """
            assert list(DataLoader(range(4), 2, shuffle=True, generator=on_gpu))[0].is_cuda
            random_split(range(4), [2, 2], generator=on_gpu)
            list(RandomSampler(range(4), replacement=True, generator=on_gpu))
            list(DistributedSampler(range(4), 2, 0, shuffle=False))
            """,
            BY_TYPE,
            BY_DEVICE,
        ),
    ],
    (2, 4): lines("""
        for twin in (on_gpu.clone_state(), copy.deepcopy(on_gpu)): torch.rand(2, device=0, generator=twin)
        assert torch.device(np.int64(1)) == torch.device(device=1) == torch.device("cuda:1")
        with torch.device("meta"): torch.rand(2, generator=on_gpu)
        assert x.type(x.to(torch.cfloat).type()).is_cuda
        cuda.get_device_properties(0).L2_cache_size, cuda.temperature(), cuda.power_draw()
    """),
}

_DRAWS = """
    torch.rand(2, generator=on_cpu)
    torch.randn(2, generator=on_cpu)
    torch.randint(5, (2,), generator=on_cpu)
    torch.randperm(30000, generator=on_cpu)
    torch.empty(2).uniform_(generator=on_cpu)
    list(DistributedSampler(range(30000), 2, 0))
"""
# Before 1.9, `randperm` shuffles fewer than 30000 numbers on the CPU. 1.8 differs from both.
SMALL_SHUFFLES = lines(
    """
    list(DataLoader(range(4), 2, shuffle=True))
    random_split(range(4), [2, 2])
    list(DistributedSampler(range(4), 2, 0))
    torch.randperm(4, generator=on_cpu)
    """,
    BY_TYPE,
)
WRONG_GENERATOR = {
    ANY: [
        *lines(_DRAWS, BY_TYPE),
        BY_TYPE + "torch.normal(0, 1, (2,), generator=on_cpu)",
        *lines("""
            torch.randn(2, generator=on_gpu)
            torch.randperm(2, generator=on_gpu)
            torch.rand(2, generator=on_cpu, out=x)
            host.random_(generator=on_gpu)
            torch.poisson(x, on_cpu)
            torch.bernoulli(x, generator=on_cpu)
            torch.multinomial(x, 1, generator=on_cpu)
            x.exponential_(generator=torch.default_generator)
        """),
    ],
    (1, 7): [
        "list(DataLoader(range(4), generator=on_gpu))",
        *lines(
            """
            list(DataLoader(range(4), generator=on_cpu))
            list(RandomSampler(range(4), replacement=True))
            list(WeightedRandomSampler([1, 2], 3, generator=on_cpu))
            random_split(range(30000), [29999, 1])
            """,
            BY_TYPE,
        ),
    ],
    (1, 9): SMALL_SHUFFLES,
    (2, 0): [
        *lines(_DRAWS, BY_DEVICE),
        *(one.replace(BY_TYPE, BY_DEVICE) for one in SMALL_SHUFFLES),
        "with torch.device('cuda:1'): list(DataLoader(range(4), 2, shuffle=True))",
    ],
    (2, 2): ["nn.init.kaiming_uniform_(x, generator=on_cpu)"],
}

CANNOT_PIN = {
    ANY: [
        "torch.empty(2, device='cuda', pin_memory=True)",
        *lines("torch.zeros(2, pin_memory=True)\nlist(DataLoader(range(4), 2, pin_memory=True))", BY_TYPE),
    ],
    (2, 0): lines(
        "torch.zeros(2, pin_memory=True)\nlist(DataLoader(range(4), 2, pin_memory=True))", BY_DEVICE
    ),
}

# Each fails on a GPU too, and passes through our code on its way.
MISTAKES = {
    ANY: lines("""
        host.cuda([0, 1])
        host.cuda("0")
        host.cuda(-1)
        host.cuda("cpu")
        host.cuda(0, True, 3, 4)
        host.to(-1)
        host.to("cuda", "half")
        host.type(3)
        host.type("torch.cuda.Tensr")
        host.type_as(np.ones(2))
        host.requires_grad_().numpy()
        torch.zeros(-2, device=0)
        torch.tensor([[1], [1, 2]], device=0)
        cuda.FloatTensor("a")
        cuda.FloatTensor.shape
        cuda.get_device_name("cpu")
        cuda.is_available(1)
        with cuda.stream(3): pass
        cuda.Event().elapsed_time(cuda.Event())
        cuda.Event().record(3)
        torch.Generator("gpu")
        torch.rand(2, generator=3)
        torch.set_default_tensor_type("torch.cuda.LongTensor")
        x @ x
        x[[0]] = "a"
        x + None
        F.cross_entropy(x, [0, 1])
        torch.gather(x)
        torch.lstm(x)
        F.dropout(x.long(), 0.5)
        x.register_hook(print)
        x.requires_grad_().register_hook(lambda gradient: 1 / 0); x.sum().backward()
        y = x.requires_grad_().exp(); y.add_(1); y.sum().backward()
        torch.autograd.grad(x.requires_grad_().sum(), 3)
        copy.deepcopy(x.requires_grad_() * 2)
        nn.DataParallel(nn.Linear(4, 2).cuda())(x)
        nn.DataParallel(nn.Linear(3, 2).cuda(), dim=4)(x)
        nn.parallel.DistributedDataParallel(3)
        torch.distributed.all_reduce()
        torch.distributed.init_process_group("nccl", ranks=1)
        torch.ops.nowhere.nothing(x)
        again = lambda one: again(one + 1); again(x)
    """),
    (2, 0): lines("""
        torch._foreach_add_([x, host], [x])
        q = x[None, None].repeat(1, 1, 1, 4); F.scaled_dot_product_attention(q, q[..., :3], q, dropout_p=0.1)
    """),
}

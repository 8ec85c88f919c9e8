"""A small DDP training, with the fault that the argument names. Runs on Python 3.6 and torch 1.4."""

import ctypes
import os
import signal
import sys
import time
import traceback
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

fault = sys.argv[-1]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.used, self.spare = nn.Linear(4, 3), nn.Linear(4, 3)

    def forward(self, x):
        return self.used(x) if fault == "unused" else self.used(x) + self.spare(x)


def save_checkpoint():
    time.sleep(float(os.environ["SAVING"]))  # saving


def misbehave():
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "segfault":
        ctypes.string_at(0)  # segfault
    elif fault == "sleeps":
        time.sleep(600)  # sleeps
    elif fault == "holds-lock":
        sum(range(10**15))  # holds-lock
    elif fault == "saves":
        save_checkpoint()
    elif fault == "exits":
        sys.exit(3)
    elif fault == "catches":
        try:
            torch.ones(2, 3) @ torch.ones(2, 3)
        except RuntimeError:
            traceback.print_exc()
            sys.exit()
    elif fault == "eof":
        raise EOFError("Ran out of input")
    elif fault == "key":
        raise KeyError("lr")  # key


def main(rank=None):
    if rank is not None:
        os.environ.update(
            RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=os.environ["PORT"]
        )
    limit = {"timeout": timedelta(seconds=int(os.environ.get("LIMIT", 1800)))}
    dist.init_process_group("gloo", **limit)
    is_odd = dist.get_rank() == 1
    model = nn.parallel.DistributedDataParallel(Net())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(8):
        labels = torch.tensor([0, 7 if fault == "label" and is_odd and step == 5 else 1])
        loss = nn.functional.cross_entropy(model(torch.randn(2, 4)), labels)  # label
        if not (fault == "uneven" and is_odd and step == 7):
            loss.backward()  # backward
        optimizer.step()
        optimizer.zero_grad()
        if is_odd and step == 5:
            misbehave()
    if not (fault in ("skips", "leaves") and is_odd):
        dist.all_reduce(loss.detach())  # all_reduce
    if fault != "leaves":
        dist.barrier()  # barrier
    dist.destroy_process_group()


if __name__ == "__main__":
    if "spawn" in sys.argv:
        torch.multiprocessing.spawn(main, nprocs=2)
    else:
        main()

"""A small classifier, written as people wrote for torch 1.1 and NumPy 1.16."""

import numpy as np
import torch
from torch._six import container_abcs


def pair(size: object) -> tuple:
    return tuple(size) if isinstance(size, container_abcs.Iterable) else (size, size)


def accuracy(scores: torch.Tensor, labels: torch.Tensor) -> float:
    best = scores.topk(2, dim=1)[1].t()
    hits = best.eq(labels.expand_as(best))
    return hits.view(-1).float().mean().item()


images = torch.from_numpy(np.random.rand(64, 3, 8, 8).astype(np.float)).float()
samples = torch.utils.data.TensorDataset(images, torch.randint(0, 4, (64,)))
model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, pair(8)), torch.nn.Flatten()).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step, (batch, labels) in enumerate(torch.utils.data.DataLoader(samples, batch_size=8)):
    scores = model(batch.cuda())
    loss = torch.nn.functional.cross_entropy(scores, labels.cuda())
    optimizer.zero_grad()
    loss.backward()
    print("step", step, "loss", loss.data[0], "accuracy", accuracy(scores, labels.cuda()))
    optimizer.step()

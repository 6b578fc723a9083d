"""Train a small network with a custom activation and 4-bit outputs, in PyTorch and with lanewise.

The activation is Snake, x + sin(a x)^2 / a, with a learned `a` for each feature. Its output is
rounded to 16 levels, and the gradient passes straight through the rounding.
"""

import time

import torch
from torch import nn

import lanewise as lw

STEP = 0.25


def plain_activation(x, a):
    y = x + torch.sin(a * x) ** 2 / a
    levels = (y / STEP).clamp(-8, 7)
    return (levels + (levels.round() - levels).detach()) * STEP


@lw.kernel
def fused_activation(x, a):
    y = x + torch.sin(a * x) ** 2 / a
    return lw.round((y / STEP).clamp(-8, 7)) * STEP


class Activation(nn.Module):
    def __init__(self, function, features):
        super().__init__()
        self.function = function
        self.a = nn.Parameter(torch.ones(features))

    def forward(self, x):
        return self.function(x, self.a)


def spirals(points):
    """Two interleaved spirals in the plane, and which of them each point is on."""
    labels = torch.arange(points) % 2
    radius = 0.2 + 1.8 * torch.rand(points)
    angle = 3 * radius + torch.pi * labels + 0.2 * torch.randn(points)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), labels


def train(activation, steps=200, points=2048, width=64):
    """The loss at each step."""
    torch.manual_seed(0)
    inputs, labels = spirals(points)
    model = nn.Sequential(
        nn.Linear(2, width),
        Activation(activation, width),
        nn.Linear(width, width),
        Activation(activation, width),
        nn.Linear(width, 2),
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    losses = []
    for _ in range(steps):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def main():
    for name, activation in (("PyTorch", plain_activation), ("lanewise", fused_activation)):
        train(activation, steps=1)  # Compile, and load what PyTorch loads on first use.
        start = time.perf_counter()
        losses = train(activation)
        seconds = time.perf_counter() - start
        print(f"{name:9} loss {losses[0]:.4f} to {losses[-1]:.4f} in {seconds:.2f} s")


if __name__ == "__main__":
    main()

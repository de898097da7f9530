"""What every update is made of: an optimiser's step, a target network, and a CUDA graph."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

Result = TypeVar("Result")
WARM_UP_CALLS = 3


class Adam(nn.Module):
    """Torch's fused kernel without `torch.optim`, whose bookkeeping outlasts a small net's step.

    The state lives on the parameters' device and is loaded in place, so a CUDA graph of
    `descend` stays valid across `load_state_dict`.
    """

    moments: Tensor
    steps: Tensor

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, eps: float = 1e-8, max_norm: float = 0.0
    ) -> None:
        super().__init__()
        self._tuned, self.lr, self._eps, self._max_norm = list(parameters), lr, eps, max_norm
        sizes = [part.numel() for part in self._tuned]
        self.register_buffer("moments", self._tuned[0].new_zeros(2, sum(sizes)))
        self.register_buffer("steps", self._tuned[0].new_zeros(()))
        self._moments = [
            [flat.view_as(part) for flat, part in zip(row.split(sizes), self._tuned, strict=True)]
            for row in self.moments
        ]

    def descend(self, loss: Tensor) -> Tensor:
        """One step down `loss`, which is returned detached. No other gradient is computed."""
        gradients = [part.contiguous() for part in torch.autograd.grad(loss, self._tuned)]
        if self._max_norm:
            norm = torch.stack(torch._foreach_norm(gradients)).norm()
            gradients = [*torch._foreach_mul(gradients, (self._max_norm / norm).clamp(max=1))]
        self.steps.add_(1)
        with torch.no_grad():
            torch._fused_adam_(
                self._tuned,
                gradients,
                self._moments[0],
                self._moments[1],
                [],
                [self.steps] * len(gradients),
                lr=self.lr,
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                eps=self._eps,
                amsgrad=False,
                maximize=False,
            )
        return loss.detach()

    def descend_sum(self, losses: Mapping[str, Tensor]) -> dict[str, Tensor]:
        self.descend(torch.stack(list(losses.values())).sum())
        return {name: loss.detach() for name, loss in losses.items()}


class Target(nn.Module):
    """A copy of a network, which `follow` moves a share `tau` of the way to its source."""

    def __init__(self, source: nn.Module, tau: float) -> None:
        super().__init__()
        self.net = copy.deepcopy(source).requires_grad_(False)
        self._own: list[Tensor] = [*self.net.parameters()]
        self._source: list[Tensor] = [*source.parameters()]
        self._tau = tau

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.net(inputs)
        return outputs

    @torch.no_grad()
    def follow(self) -> None:
        torch._foreach_lerp_(self._own, self._source, self._tau)


class Graphed(Generic[Result]):
    """Calls `update`. With inputs on CUDA, replays a graph of it, which saves the launches.

    The update must change tensors only in place, read none back to the host, and take the same
    branches each time. Its result is overwritten by the next call. The warm-up that a capture
    needs is the first few real updates, so no step is repeated or undone.
    """

    def __init__(self, update: Callable[..., Result]) -> None:
        self._update, self._calls = update, 0
        self._captured: tuple[torch.cuda.CUDAGraph, list[Tensor], Result] | None = None

    def __call__(self, *inputs: Tensor) -> Result:
        if not inputs[0].is_cuda:
            return self._update(*inputs)
        self._calls += 1
        if self._calls <= WARM_UP_CALLS:
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):  # a capture cannot use the default one
                result = self._update(*inputs)
            torch.cuda.synchronize()
            return result
        if self._captured is None:
            graph, static = torch.cuda.CUDAGraph(), [part.clone() for part in inputs]
            with torch.cuda.graph(graph):  # records the work, and does none of it
                self._captured = graph, static, self._update(*static)
        graph, static, result = self._captured
        for held, part in zip(static, inputs, strict=True):
            if held.shape != part.shape:
                raise ValueError(f"the graph was captured for {held.shape}, not {part.shape}")
            held.copy_(part)
        graph.replay()
        return result

"""The optimiser: Muon for hidden weight matrices, AdamW for everything else.

Muon (Jordan et al., 2024) replaces a matrix's momentum by the nearest semi-orthogonal matrix. Updates are
scaled to the size of Adam's (Liu et al., 2025), so that one rate and one weight decay serve both.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn

_MOMENTUM = 0.9
_WARM_UP = 0.03  # fraction of the steps over which the learning rate rises
_COOL_DOWN = 0.7  # and over which it falls to zero
_CHECK_INTERVAL = 100  # steps between checks of the loss, each of which waits for a GPU


def orthogonalise(matrices: Tensor) -> Tensor:
    """Move every singular value of (N, rows, columns) `matrices` to within about 0.3 of one, by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), result, beta=3.4445)
    return result


def compute_rate_factor(progress: float) -> float:
    """Return the fraction of the peak learning rate to use when `progress` (0 to 1) of the training is done."""
    return min(progress / _WARM_UP, 1, (1 - progress) / _COOL_DOWN)


class Optimizer:
    """Updates the parameters of `model`. `tables` are matrices with a row for each class, which Muon does not suit."""

    def __init__(self, model: nn.Module, weight_decay: float, tables: Iterable[Tensor] = ()) -> None:
        table_set = set(tables)
        weights_by_shape = defaultdict(list)
        adam_weights = []
        for weight in (weight for weight in model.parameters() if weight.requires_grad):
            if weight.ndim > 1 and weight not in table_set:
                weights_by_shape[weight.shape].append(weight)
            else:
                adam_weights.append(weight)
        # Matrices of one shape are orthogonalised together, which saves most of a GPU's kernel launches.
        self._muon_groups = list(weights_by_shape.values())
        self._momenta = [torch.zeros_like(torch.stack(group)).flatten(2) for group in self._muon_groups]
        self._adam = torch.optim.AdamW(adam_weights, betas=(0.9, 0.99), weight_decay=0, fused=True)
        self._weight_decay = weight_decay

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        for weights, momenta in zip(self._muon_groups, self._momenta, strict=True):
            gradients = torch.stack([weight.grad for weight in weights]).flatten(2)
            momenta.lerp_(gradients, 1 - _MOMENTUM)
            updates = orthogonalise(gradients.lerp(momenta, _MOMENTUM))
            step_size = 0.2 * learning_rate * max(updates.shape[1:]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - learning_rate * self._weight_decay).sub_(update.reshape(weight.shape), alpha=step_size)

    def state_dict(self) -> dict[str, Any]:
        return {"momenta": self._momenta, "adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        for momenta, saved_momenta in zip(self._momenta, state["momenta"], strict=True):
            momenta.copy_(saved_momenta)


def validate_loss(loss: Tensor, step: int) -> None:
    if not loss.isfinite():
        raise FloatingPointError(f"the loss is {loss.item()} at step {step}; lower the learning rate")


def fit(
    model: nn.Module,
    loss: Callable[[float], Tensor],
    steps: int,
    *,
    rate: float,
    decay: float,
    tables: Iterable[Tensor] = (),
) -> list[float]:
    """Minimise `loss`, which draws a batch given the fraction of the training that is done. Return its history."""
    optimizer = Optimizer(model, decay, tables)
    history = []
    model.train()
    for step in track(range(steps), "Training", console=Console(stderr=True)):
        progress = (step + 0.5) / steps
        model.zero_grad()
        value = loss(progress)
        if step % _CHECK_INTERVAL == 0 or step == steps - 1:
            validate_loss(value, step)
        value.backward()
        optimizer.step(rate * compute_rate_factor(progress))
        history.append(value.detach())
    model.eval()
    return torch.stack(history).tolist()

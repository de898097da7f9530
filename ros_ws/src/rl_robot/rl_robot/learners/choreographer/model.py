"""The world model's loss and its predictions."""

import torch
from torch import Tensor, nn

from rl_robot.data.sampler import Sequences
from rl_robot.nets.mlp import Head
from rl_robot.nets.state_space import State, odds
from rl_robot.nets.step import Adam
from rl_robot.policies.choreographer import Choreographer

BALANCE, FREE_NATS = 0.8, 1.0
EPS, MAX_NORM, WEIGHT_DECAY = 1e-5, 100.0, 1e-6

Metrics = dict[str, Tensor]


def optimiser(lr: float, *networks: nn.Module) -> Adam:
    return Adam([part for net in networks for part in net.parameters()], lr, EPS, MAX_NORM)


def estimator(agent: Choreographer, inputs: int) -> Head:
    """Of one number. It begins at zero, since an actor would chase the bumps of a random one."""
    head = Head([inputs, *agent.size.hidden, 1]).to(agent.mean.device)
    nn.init.zeros_(head.weights[-1])
    nn.init.zeros_(head.biases[-1])
    return head


def draw(generator: torch.Generator, *shape: int) -> Tensor:
    return odds(torch.rand(shape, generator=generator, device=generator.device))


def balanced_divergence(posterior: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    """Of logits (..., classes, groups): the loss, which moves the prior most, and the mean KL.

    The two terms of DreamerV2 have one value, so here only their gradients are weighted.
    """
    posterior = torch.lerp(posterior.detach(), posterior, 1 - BALANCE).log_softmax(-2)
    prior = torch.lerp(prior.detach(), prior, BALANCE).log_softmax(-2)
    nats = (posterior.exp() * (posterior - prior)).sum((-2, -1)).mean()
    return nats.clamp(min=FREE_NATS), nats.detach()


def observe(
    agent: Choreographer, batch: Sequences, generator: torch.Generator
) -> tuple[Tensor, State, Tensor]:
    """The observations in the model's units, and the posterior's states and logits."""
    model, seen = agent.model, agent.inputs(batch.features)
    action, first = (torch.as_tensor(a, device=seen.device) for a in (batch.action, batch.first))
    noise = draw(generator, *first.shape, *model.dynamics.shape)
    return seen, *model.dynamics.observe(model.encoder(seen), action, first, noise)


@torch.no_grad()
def predict(
    agent: Choreographer, batch: Sequences, context: int, generator: torch.Generator
) -> Tensor:
    """The rows after the first `context`, from the actions alone, in the model's units."""
    dynamics, states = agent.model.dynamics, []
    _, known, _ = observe(agent, Sequences(*(column[:context] for column in batch)), generator)
    state = State(known.h[-1], known.z[-1])
    for action in torch.as_tensor(batch.action[context:], device=state.h.device):
        state = dynamics.imagine(state, action, draw(generator, len(action), *dynamics.shape))
        states.append(state.features())
    predicted: Tensor = agent.model.decoder(torch.stack(states))
    return predicted


class ModelLearner(nn.Module):
    """With `rewarded` it has a reward head, whose gradients reach the model."""

    def __init__(self, agent: Choreographer, *, rewarded: bool) -> None:
        super().__init__()
        self._agent, size = [agent], agent.size  # in a list, to stay out of this one's state
        self.reward = estimator(agent, agent.model.dynamics.features) if rewarded else None
        self.adam = optimiser(size.model_lr, agent.model, *filter(None, [self.reward]))
        self._weights = [part.detach() for part in agent.model.parameters()]

    def update(self, batch: Sequences, generator: torch.Generator) -> tuple[State, Metrics]:
        """Also returns the posterior's states, detached, as (rows, width)."""
        (agent,), rows = self._agent, batch.first.size
        seen, states, posterior = observe(agent, batch, generator)
        prior = agent.model.dynamics.prior(states.h.flatten(0, 1)).view_as(posterior)
        loss, nats = balanced_divergence(posterior, prior)
        features, metrics = states.features(), {"kl": nats}
        fits = {"observation_loss": (agent.model.decoder(features), seen)}
        if self.reward is not None:
            reward = torch.as_tensor(batch.reward, device=seen.device)
            fits["reward_loss"] = self.reward(features)[..., 0], reward
        for name, pair in fits.items():
            error = nn.functional.mse_loss(*pair, reduction="sum") / (
                2 * agent.size.noise**2 * rows
            )
            loss, metrics[name] = loss + error, error.detach()
        self.adam.descend(loss)
        torch._foreach_mul_(self._weights, 1 - WEIGHT_DECAY)
        return State(*(part.detach().flatten(0, 1) for part in states)), metrics

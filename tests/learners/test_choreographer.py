"""The world model's parts, against closed forms and plain loops."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, kl_divergence
from torch.nn import functional

from rl_robot.data.sampler import Sequences
from rl_robot.data.stepping import Ask, Spaces
from rl_robot.learners.choreographer.imagination import (
    SkillLearner,
    TaskLearner,
    lambda_returns,
    novelty,
)
from rl_robot.learners.choreographer.model import balanced_divergence, draw, observe, predict
from rl_robot.nets.codebook import Codebook
from rl_robot.nets.pictures import PictureDecoder
from rl_robot.nets.state_space import State, choose
from rl_robot.policies.agent import load_agent
from rl_robot.policies.choreographer import SMALL, Choreographer, Size

TINY = replace(
    SMALL, state=8, classes=4, groups=2, width=16, skills=4, starts=32, horizon=3, hold=3
)


@pytest.fixture
def noise():
    torch.manual_seed(0)
    return torch.Generator().manual_seed(0)


def agent_of(size=TINY):
    return Choreographer(Spaces((3,), -np.ones(2), np.ones(2)), **asdict(size))


def sequences(length=8):
    rng, first = np.random.default_rng(0), np.zeros((length, 2), bool)
    first[0] = True
    columns = (rng.random((length, 2, *n), np.float32) for n in ((3,), (2,), ()))
    return Sequences(*columns, first)


@pytest.mark.parametrize("mix", [0.0, 0.95, 1.0])
def test_lambda_returns_equal_a_plain_loop(noise, mix):
    reward, value = torch.randn(2, 15, 4)
    later, expected = value[-1], torch.zeros(15, 4)
    for step in reversed(range(15)):
        expected[step] = later = reward[step] + 0.99 * ((1 - mix) * value[step] + mix * later)
    torch.testing.assert_close(lambda_returns(reward, value, 0.99, mix), expected)


def test_the_prior_gets_four_fifths_of_the_kl_gradient_and_the_first_nat_is_free(noise):
    logits = [(3 * torch.randn(5, 4, 3)).requires_grad_() for _ in range(2)]
    whole = kl_divergence(*(Categorical(logits=part.mT) for part in logits)).sum(1).mean()
    loss, nats = balanced_divergence(*logits)
    assert whole > 1
    torch.testing.assert_close([loss, nats], [whole, whole])
    ours, theirs = torch.autograd.grad(loss, logits), torch.autograd.grad(whole, logits)
    torch.testing.assert_close(ours, (0.2 * theirs[0], 0.8 * theirs[1]))
    loss, _ = balanced_divergence(*(0.01 * part for part in logits))
    assert loss == 1 and not any(part.any() for part in torch.autograd.grad(loss, logits))


def test_classes_are_drawn_by_their_probabilities(noise):
    probabilities = torch.tensor([0.05, 0.15, 0.8, 0.0])
    drawn = choose(probabilities.expand(20_000, -1), draw(noise, 20_000, 4))
    assert (drawn.sum(1) == 1).all()
    torch.testing.assert_close(drawn.mean(0), probabilities, atol=0.01, rtol=0)


def test_a_first_step_forgets_the_state_and_the_action(noise):
    agent, batch = agent_of(), sequences()
    batch.first[4] = True
    other = batch._replace(features=batch.features.copy(), action=batch.action.copy())
    other.features[:4] += 1
    other.action[:5] += 1
    one, two = (observe(agent, b, noise.manual_seed(1))[1].features() for b in (batch, other))
    assert torch.equal(one[4:], two[4:]) and not torch.equal(one[3], two[3])


def test_a_prediction_uses_the_later_actions_and_none_of_the_later_observations(noise):
    agent, batch = agent_of(), sequences()
    before = predict(agent, batch, 3, noise.manual_seed(1))
    batch.features[3:] += 5
    assert torch.equal(predict(agent, batch, 3, noise.manual_seed(1)), before)
    batch.action[5:] += 1
    changed = (predict(agent, batch, 3, noise.manual_seed(1)) != before).flatten(1).any(1)
    assert changed.tolist() == [False, False, True, True, True]


def test_the_decoders_shuffle_is_a_transposed_convolution_of_kernel_six(noise):
    layers, maps = PictureDecoder(4, 3, 2).layers[-2:], torch.randn(1, 2, 30, 30)
    torch.nn.init.zeros_(layers[0].bias)
    kernel = layers[0].weight.view(3, 2, 2, 2, 3, 3).flip(4, 5).permute(3, 0, 4, 1, 5, 2)
    expected = functional.conv_transpose2d(maps, kernel.reshape(2, 3, 6, 6), stride=2)
    torch.testing.assert_close(layers(maps), expected)


def test_resampling_moves_only_idle_codes_and_they_stay_where_they_are_put(noise):
    codebook, states = Codebook(8, [16], 12), torch.randn(200, 8)
    codebook.fit(states)
    idle, before = codebook.used == 0, codebook.codes
    codebook.resample(states, noise)
    after, encoded = codebook.codes, codebook.encoder(states).detach()
    assert idle.any() and torch.equal(after[~idle], before[~idle])
    assert (after[idle, None] == encoded).all(-1).any(-1).all()
    codebook.fit(states)
    assert codebook.used[idle].all() and not codebook.codes.requires_grad
    assert (codebook.codes - after)[idle].norm(dim=1).max() < encoded.std(0).norm()


def test_novelty_is_the_mean_distance_to_the_nearest_with_itself(noise):
    points = torch.tensor([[0.0], [1.0], [3.0], [7.0]])
    assert novelty(points, 2, 4, noise).tolist() == [0.5, 0.5, 1, 2]


def test_the_papers_search_for_neighbours_holds_megabytes_and_not_gigabytes(noise, monkeypatch):
    size, tables = Size(), []

    def distances(some, others):
        tables.append(4 * len(some) * len(others))
        return torch.zeros(len(some), size.neighbours)

    monkeypatch.setattr(torch, "cdist", distances)
    found = novelty(
        torch.zeros(size.starts * size.horizon, 1), size.neighbours, size.references, noise
    )
    assert found.shape == (37_500,) and max(tables) < 20e6


def test_skills_come_nearer_their_codes_and_leave_the_model_alone(noise):
    agent = agent_of(replace(TINY, lr=1e-2, target_every=1000))
    learner, model = (
        SkillLearner(agent, resample=True),
        [p.clone() for p in agent.model.parameters()],
    )
    learner.for_codes.lr = 0.0
    learner.codebook.fit = lambda h: learner.codebook.decoder(learner.codebook.encoder(h)).sum()
    states = State(torch.zeros(32, 8), torch.zeros(32, 8))
    distances = [learner.update(states, n, noise)["code_distance"] for n in range(1, 41)]
    assert np.mean(distances[-5:]) < 0.95 * np.mean(distances[:5])
    assert all(map(torch.equal, model, agent.model.parameters()))


def test_the_controller_comes_to_pick_the_skill_that_is_rewarded(noise):
    agent = agent_of(replace(TINY, lr=5e-3, target_every=1000, horizon=1, starts=64))
    learner, states = TaskLearner(agent), State(torch.zeros(64, 8), torch.zeros(64, 8))
    learner.for_actor.lr, move = 0.0, agent.move
    agent.move = lambda features, skill, drawn: skill[:, 2:3] + 0 * move(features, skill, drawn)
    rewarded = agent.model.dynamics.imagine(states, torch.ones(64, 2), draw(noise, 64, 4, 2)).h[0]

    def reward(features):
        return -(features[..., :8] - rewarded.detach()).square().sum(-1, keepdim=True)

    for count in range(1, 81):
        learner.update(states, reward, count, noise)
    assert agent.controller(states.features()).softmax(1)[0, 2] > 0.9


def test_an_agent_holds_the_skill_asked_for_whatever_plays_beside_it(noise):
    agent = load_agent(agent_of().to_weights())

    def played(*asks):
        agent.begin(asks)
        rows = [agent.act(np.ones((len(asks), 3))) for _ in range(12)]
        return (np.array([row[key] for row in rows]) for key in ("action", "skill"))

    actions, skills = played(Ask(1, explore=True), Ask(2, skill=3))
    held = skills[:, 0].reshape(-1, TINY.hold)
    assert (skills[:, 1] == 3).all() and (held == held[:, :1]).all() and len(np.unique(held)) > 1
    np.testing.assert_allclose(next(played(Ask(1, explore=True))), actions[:, :1], atol=1e-5)
    agent.adapted.fill_(True)
    agent.controller.biases[-1][..., 1] = 100
    assert (list(played(Ask(1), Ask(2, skill=3)))[1] == [1, 3]).all()

"""The transformer, the agent that acts by it, and PPO's update."""

import numpy as np
import pytest
import torch

from rl_robot.config.errors import UserError
from rl_robot.config.schema import Config
from rl_robot.data.stepping import Ask, Spaces, Step
from rl_robot.learners.ppo import Moments, Ppo, Tuning, Windows, advantages
from rl_robot.nets.transformer import Block
from rl_robot.policies.agent import load_agent
from rl_robot.policies.remembering import Remembering
from rl_robot.workflows.rollouts import play_together

LOW, HIGH = np.array([0.0, -3.0]), np.array([1.0, 5.0])
VECTOR, PICTURE = (3,), (64, 64, 3)
TUNING = {"lr": 1e-3, "discount": 0.9, "gae_lambda": 0.8, "clip": 0.2, "entropy": 0.0}
TUNING |= {"max_kl": 1.0, "std": 1.0, "epochs": 1, "minibatch": 1000}


class Noise:
    """An episode lasts as many steps as its seed. Even ones end by themselves."""

    low, high = LOW, HIGH

    def __init__(self, shape, reward):
        self.shape, self.reward, self.actions = shape, reward, []

    def reset(self, seed):
        self.rng, self.left, self.ends = np.random.default_rng(seed), seed, seed % 2 == 0
        return self.seen()

    def seen(self):
        if self.shape == PICTURE:
            return self.rng.integers(256, size=PICTURE, dtype=np.uint8)
        return self.rng.normal(5, 2, self.shape)

    def step(self, action):
        self.actions.append(action)
        self.left -= 1
        return Step(self.seen(), self.reward, self.ends and not self.left, not self.left)


def agent_of(shape=VECTOR, window=4, layers=2, correlation=0.0):
    torch.manual_seed(0)
    sizes = {"window": window, "width": 16, "layers": layers, "heads": 2, "depth": 2}
    agent = Remembering(Spaces(shape, LOW, HIGH), correlation, **sizes)
    torch.nn.init.normal_(agent.net.head.weight, std=0.2)
    return agent


def learner_of(agent, **tuning):
    return Ppo(agent, Tuning(**TUNING | tuning), torch.device("cpu"))


def played(agent, seeds=(2, 9, 6), explore=True, reward=-1.0):
    envs = [Noise(agent.spaces.shape, reward) for _ in seeds]
    return play_together(envs, agent, [Ask(seed, explore) for seed in seeds], Config())


def outputs(agent, observations):
    rows = np.arange(len(observations))
    return Windows(agent, observations, rows, rows).through(agent.net).detach()


def test_a_block_is_torchs_encoder_layer_with_a_causal_mask():
    torch.manual_seed(0)
    block, inputs = Block(16, 4), torch.randn(3, 5, 16)
    peer = torch.nn.TransformerEncoderLayer(16, 4, 16, 0.0, batch_first=True, norm_first=True)
    peer.linear1, _, peer.linear2 = block.feed
    weights = [block.query.weight, block.key.flatten(0, 1), block.value.flatten(0, 1)]
    peer.self_attn.in_proj_weight.data = torch.cat(weights)
    peer.self_attn.in_proj_bias.data[:16] = block.query.bias
    peer.self_attn.out_proj = block.merge
    ours = block(inputs, block.before_attention(inputs), torch.arange(5).expand(3, -1))
    torch.testing.assert_close(ours, peer(inputs, torch.ones(5, 5, dtype=bool).triu(1)))


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("window", [1, 4, 20])
def test_an_observation_alters_no_output_before_it_and_none_beyond_the_window(window, layers):
    agent, seen = agent_of(window=window, layers=layers), np.random.default_rng(0).random((12, 3))
    before = outputs(agent, seen)
    seen[5] += 1
    changed = (outputs(agent, seen) != before).any(1).nonzero()[:, 0].tolist()
    assert changed == list(range(5, min(5 + window, 12)))


@pytest.mark.parametrize("shape", [VECTOR, PICTURE])
def test_acting_from_cached_tokens_equals_the_full_pass_and_encodes_each_frame_once(shape):
    agent, encoded = agent_of(shape), []
    agent.net.embed.register_forward_hook(lambda _, inputs, __: encoded.append(len(inputs[0])))
    [episode] = played(agent, [9], explore=False)
    full = agent.actions(outputs(agent, episode["observation"][:-1]).tanh().numpy())
    np.testing.assert_allclose(episode["action"][1:], full, atol=1e-5)
    assert encoded == [1] * 9 + [9]
    assert episode["observation"].dtype == (np.uint8 if shape == PICTURE else np.float32)


def test_memory_is_reset_for_each_episode_and_is_not_shared_between_them():
    agent = agent_of(correlation=0.9)
    together, [alone] = played(agent)[1], played(agent, [9])
    np.testing.assert_allclose(together["action"], alone["action"], atol=1e-5)


@pytest.mark.parametrize("shape", [VECTOR, PICTURE])
def test_the_ratio_is_one_before_the_first_gradient_step_for_a_workers_episodes(shape):
    learner, rng = learner_of(agent_of(shape, correlation=0.5)), np.random.default_rng(0)
    for _ in range(3):  # by which time the normaliser, which is not a parameter, has moved too
        row = learner.update(played(load_agent(learner.agent.to_weights())), rng)
        assert abs(row["kl"]) < 1e-6 and row["clipped"] == 0
    assert shape == PICTURE or abs(learner.agent.mean - 5).max() < 1.5
    stale = played(learner.agent)
    learner.update(stale, rng, pace=30)
    assert learner.update(stale, rng)["kl"] > 1e-3


def test_an_update_stops_early_once_the_policy_has_moved_too_far():
    for max_kl, stops in ((1e-4, True), (1e3, False)):
        learner = learner_of(agent_of(), epochs=6, max_kl=max_kl)
        row = learner.update(played(learner.agent), np.random.default_rng(0))
        assert (row["epochs"] < 6) == stops


def test_actions_stay_in_bounds_while_samples_are_kept_unclipped():
    env = Noise(VECTOR, 0.0)
    [episode] = play_together([env], agent_of(), [Ask(40, True)], Config())
    assert abs(episode["sample"]).max() > 1.5
    np.testing.assert_array_equal([np.min(env.actions, 0), np.max(env.actions, 0)], [LOW, HIGH])


def test_advantages_equal_stable_baselines3s_for_ends_and_time_outs():
    buffers = pytest.importorskip("stable_baselines3.common.buffers")
    from gymnasium.spaces import Box

    rng, episodes, ours = np.random.default_rng(0), played(agent_of(), (6, 7, 1, 2)), []
    peer = buffers.RolloutBuffer(16, Box(0, 1), Box(0, 1), "cpu", gae_lambda=0.8, gamma=0.9)
    assert [episode["discount"][-1] for episode in episodes] == [0, 1, 1, 0]
    for episode in episodes:
        reward, values = rng.normal(size=(2, episode.steps + 1))
        ours.append(advantages(reward, episode["discount"], values, 0.9, 0.8))
        reward[-1] += 0.9 * values[-1] * (episode.steps % 2)  # as its collector treats a time-out
        for t in range(episode.steps):
            zero = np.zeros(1)
            peer.add(zero, zero, reward[t + 1], t == 0, torch.tensor(values[t]), torch.zeros(1))
    peer.compute_returns_and_advantage(torch.zeros(1), np.ones(1))
    np.testing.assert_allclose(np.concatenate(ours), peer.advantages[:, 0], atol=1e-5)


def test_running_moments_are_those_of_all_the_rows():
    rows, moments = np.random.default_rng(0).normal(3, 2, (30, 2)), Moments((2,))
    for part in np.split(rows, [1, 12]):
        moments.add(part)
    np.testing.assert_allclose([moments.mean, moments.variance], [rows.mean(0), rows.var(0)])


@pytest.mark.parametrize("reward", [-5.0, 0.0])
def test_the_reward_scale_is_positive_after_a_single_reward(reward):
    learner = learner_of(agent_of())
    row = learner.update(played(learner.agent, [1], reward=reward), np.random.default_rng(0))
    assert row["reward_scale"] > abs(reward) / 100 and np.isfinite([*row.values()]).all()


def test_learning_does_not_depend_on_the_rewards_unit():
    weights = []
    for reward in (-1.0, -1024.0):
        learner = learner_of(agent_of(), epochs=3)
        learner.update(played(learner.agent, reward=reward), np.random.default_rng(0))
        weights.append(learner.critic.head.weight)
    torch.testing.assert_close(*weights)


def test_weights_that_ask_for_an_absurd_size_are_refused():
    agent = agent_of()
    agent.settings["window"] = 10**12
    with pytest.raises(UserError, match="window must be"):
        load_agent(agent.to_weights())

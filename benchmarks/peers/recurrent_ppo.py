"""sb3-contrib's RecurrentPPO, with RL Zoo's settings for PendulumNoVel-v1."""

from collections.abc import Sequence

import gymnasium
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from rl_robot.data.stepping import Ask
from rl_robot.data.types import Array

ENVIRONMENTS = 4
SETTINGS = {"n_steps": 1024, "gae_lambda": 0.95, "gamma": 0.9, "n_epochs": 10, "ent_coef": 0.0}
SETTINGS |= {"learning_rate": 1e-3, "clip_range": 0.2, "use_sde": True, "sde_sample_freq": 4}
POLICY = {"ortho_init": False, "activation_fn": torch.nn.ReLU, "lstm_hidden_size": 64}
POLICY |= {"enable_critic_lstm": True, "net_arch": {"pi": [64], "vf": [64]}}


def without_velocity(env: gymnasium.Env) -> gymnasium.Env:
    mask = np.array([1, 1, 0], np.float32)
    return gymnasium.wrappers.TransformObservation(env, mask.__mul__, env.observation_space)


class Recurrent:
    def __init__(self, seed: int) -> None:
        envs = make_vec_env("Pendulum-v1", ENVIRONMENTS, seed, wrapper_class=without_velocity)
        self._envs = VecNormalize(envs, gamma=SETTINGS["gamma"])
        self._model = RecurrentPPO(
            "MlpLstmPolicy", self._envs, policy_kwargs=POLICY, seed=seed, device="cpu", **SETTINGS
        )

    def train(self) -> int:
        """One rollout and its update. Returns the steps so far."""
        self._model.learn(ENVIRONMENTS * SETTINGS["n_steps"], reset_num_timesteps=False)
        return self._model.num_timesteps

    def agent(self) -> "Recurrent":
        return self

    def begin(self, asks: Sequence[Ask]) -> None:
        self._state = None

    def act(self, observations: Array) -> dict[str, Array]:
        seen = self._envs.normalize_obs(np.pad(observations, [(0, 0), (0, 1)]))
        action, self._state = self._model.predict(seen, self._state, deterministic=True)
        return {"action": action}

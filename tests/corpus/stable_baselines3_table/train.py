"""Stable-Baselines3's tables, with three digits, and its evaluation callback."""

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.monitor import Monitor
from truth import Truth

truth = Truth("stable-baselines3")


class RecordRollouts(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_end(self):
        truth.add("mean reward of the rollouts", np.mean([episode["r"] for episode in self.model.ep_info_buffer]))


env = Monitor(gymnasium.make("CartPole-v1"))
env.reset(seed=1)
evaluation = EvalCallback(env, eval_freq=400, n_eval_episodes=3, log_path="evaluations")
model = PPO("MlpPolicy", "CartPole-v1", n_steps=256, n_epochs=4, seed=0, verbose=1)
model.learn(2048, callback=[RecordRollouts(), evaluation])
truth.add("mean reward of the evaluations", *np.mean(evaluation.evaluations_results, axis=1))
truth.maximize("rollout/ep_rew_mean", "mean reward of the rollouts", decimals=1)
truth.maximize("eval/mean_reward", "mean reward of the evaluations", decimals=0)
truth.maximize("ep_rew_mean", "mean reward of the rollouts", decimals=1)
truth.save()

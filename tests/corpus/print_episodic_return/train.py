"""A policy search on CartPole that prints returns as arrays, in the manner of CleanRL, and evaluations in words."""

import gymnasium
import numpy as np
from truth import Truth

truth = Truth("gymnasium")
env = gymnasium.make("CartPole-v1")
env.reset(seed=0)
random = np.random.default_rng(0)


def play(weights):
    """Returns an episode's length, and how far the cart strayed in all."""
    observation, _ = env.reset()
    length, cost, over = 0, 0.0, False
    while not over:
        observation, _, fell, timed_out, _ = env.step(int(observation @ weights > 0))
        length, cost, over = length + 1, cost + abs(float(observation[0])), fell or timed_out
    return length, cost


policy, longest, global_step = np.zeros(4), 0, 0
for episode in range(1, 25):
    candidate = policy + random.normal(size=4)
    length, _ = play(candidate)
    global_step += length
    if length > longest:
        policy, longest = candidate, length
    print(f"global_step={global_step}, episodic_return={np.array([length], dtype='float32')}")
    truth.add("episodic return", length)
    if episode % 4 == 0:
        mean_length, mean_cost = np.mean([play(policy) for _ in range(3)], axis=0)
        print(f"Average episodic reward: {mean_length:.2f}\nAverage episodic cost: {mean_cost:.3f}")
        print(f"eval/score_t+64: {mean_length / 500:.4f}")
        truth.add("evaluation reward", mean_length)
        truth.add("evaluation cost", mean_cost)
        truth.add("evaluation score", mean_length / 500)
truth.maximize("episodic_return", "episodic return")
truth.minimize("Average episodic cost", "evaluation cost", decimals=3)
truth.maximize("eval/score_t+64", "evaluation score", decimals=4)
truth.save()

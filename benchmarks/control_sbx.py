"""The SBX agents that Lyu and Chen list, with their defaults, beside our default training.

python benchmarks/control_sbx.py TASK [AGENT ...] [--seconds 600] [--seed 0]

Each agent trains until its deterministic policy reaches the goal on 100 fixed episodes, or its time is up.
Time spent on those episodes is not counted; compilation is. It needs sbx-rl.
"""

import argparse
import time
from typing import Any

import gymnasium
import jax
import numpy as np
import sbx
from stable_baselines3.common.callbacks import BaseCallback

from particles import control

AGENTS = {"Pendulum-v1": ("SAC", "DDPG", "TD3", "TQC", "CrossQ", "PPO"), "CartPole-v1": ("PPO", "DQN")}
GOALS = {"Pendulum-v1": -160, "CartPole-v1": 499}
OURS = {"Pendulum-v1": control.Pendulum, "CartPole-v1": control.CartPole}
EPISODES, CHECK_EVERY = 100, 1000


def mean_return(task: str, act: object) -> float:
    """Over the same episodes for every contender. Rewards after an episode's first end do not count."""
    environments = gymnasium.make_vec(task, EPISODES, vectorization_mode="sync")
    observations, _ = environments.reset(seed=10**6)
    returns, alive = np.zeros(EPISODES), np.ones(EPISODES, bool)
    while alive.any():
        observations, rewards, terminated, truncated, _ = environments.step(act(observations))
        returns += alive * rewards
        alive &= ~(terminated | truncated)
    return float(returns.mean())


class UntilGoal(BaseCallback):
    def __init__(self, task: str, limit: float) -> None:
        super().__init__()
        self.task, self.limit, self.best = task, limit, -np.inf
        self.seconds, self.resumed = 0.0, time.perf_counter()

    def _on_step(self) -> bool:
        spent = self.seconds + time.perf_counter() - self.resumed
        if self.num_timesteps % CHECK_EVERY and spent < self.limit:
            return True
        found = mean_return(self.task, lambda x: self.model.predict(x, deterministic=True)[0])
        self.best, self.seconds, self.resumed = max(self.best, found), spent, time.perf_counter()
        return found < GOALS[self.task] and spent < self.limit


def our_return(task: str, policy: control.Policy) -> float:
    def act(observations: np.ndarray) -> np.ndarray:
        outputs = np.asarray(policy.on_paths(0.0, observations.T)).T
        return (outputs[:, 0] > 0).astype(int) if task == "CartPole-v1" else outputs.clip(-2, 2)

    return mean_return(task, act)


def trained(task: str, seed: int, until_goal: bool) -> tuple[float, int, float]:
    """Seconds, steps and return, from nothing compiled. Like the agents, it can stop once it reaches the goal."""

    def watch(latest: Any, recipe: control.Recipe) -> None:
        if until_goal and -latest.cost >= GOALS[task]:
            raise KeyboardInterrupt

    jax.clear_caches()
    result = control.train(problem := OURS[task](), seed=seed, callback=watch)
    steps = result.history[-1].iteration * result.recipe.agents * result.recipe.paths * problem.steps
    return result.seconds, steps, our_return(task, result.policy)


def show(name: str, seconds: float, steps: int, found: float, goal: float) -> None:
    outcome = "reached" if found >= goal else "not reached"
    print(
        f"{name:<7} {seconds:6.1f} s  {steps:>11,} steps  best return {found:7.1f}  goal {outcome}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=AGENTS)
    parser.add_argument("agents", nargs="*")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    task = options.task
    show("m-cbo", *trained(task, options.seed, until_goal=True), GOALS[task])
    show("in full", *trained(task, options.seed, until_goal=False), GOALS[task])
    for name in options.agents or AGENTS[task]:
        watch = UntilGoal(task, options.seconds)
        agent = getattr(sbx, name)("MlpPolicy", task, seed=options.seed).learn(10**9, callback=watch)
        show(name, watch.seconds, agent.num_timesteps, watch.best, GOALS[task])

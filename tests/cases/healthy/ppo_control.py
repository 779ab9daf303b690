"""PPO on a vectorised point-mass task: rollouts, then updates."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical


@dataclass
class Config:
    envs: int = 256
    horizon: int = 32
    epochs: int = 3
    minibatch: int = 1024
    gamma: float = 0.98
    clip: float = 0.2


class PointMass:
    PUSH = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]], np.float32)

    def __init__(self, count):
        self.state = np.random.uniform(-1, 1, (count, 4)).astype(np.float32)

    def step(self, actions):
        self.state[:, 2:] = 0.9 * self.state[:, 2:] + 0.1 * self.PUSH[actions]
        self.state[:, :2] += 0.1 * self.state[:, 2:]
        distance = np.linalg.norm(self.state[:, :2], axis=1)
        done = (distance > 2) | (distance < 0.05)
        self.state[done] = np.random.uniform(-1, 1, (done.sum(), 4))
        return -0.1 * distance, done


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 5))

    def forward(self, state):
        out = self.net(state)
        return Categorical(logits=out[:, :4], validate_args=False), out[:, 4]


@torch.no_grad()
def rollout(agent, env, config):
    steps = []
    for _ in range(config.horizon):
        state = torch.tensor(env.state)
        policy, value = agent(state)
        action = policy.sample()
        reward, done = env.step(action.numpy())
        steps.append((state, action, policy.log_prob(action), value, torch.from_numpy(reward), torch.from_numpy(done)))
    states, actions, log_probs, values, rewards, dones = map(torch.stack, zip(*steps))
    returns, future = torch.empty_like(rewards), agent(torch.tensor(env.state))[1]
    for t in reversed(range(config.horizon)):
        returns[t] = future = rewards[t] + config.gamma * future * ~dones[t]
    return [part.flatten(0, 1) for part in (states, actions, log_probs, returns, returns - values)]


def update(agent, optimizer, batch, config):
    for _ in range(config.epochs):
        for rows in torch.randperm(len(batch[0])).split(config.minibatch):
            states, actions, old, returns, advantage = (part[rows] for part in batch)
            policy, value = agent(states)
            ratio = (policy.log_prob(actions) - old).exp()
            gain = torch.min(ratio * advantage, ratio.clamp(1 - config.clip, 1 + config.clip) * advantage)
            loss = (0.5 * (value - returns).square() - gain - 0.01 * policy.entropy()).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def main():
    torch.set_num_threads(1)
    config = Config()
    agent, env = Agent(), PointMass(config.envs)
    optimizer = torch.optim.Adam(agent.parameters(), 3e-4)
    for iteration in itertools.count():
        batch = rollout(agent, env, config)
        update(agent, optimizer, batch, config)
        print(f"iteration {iteration} return {batch[3].mean():.3f}")
        if iteration == 1:
            print("ready", flush=True)


if __name__ == "__main__":
    main()

"""parl 2.2.1: two learning steps of DQN, policy gradients, DDPG and PPO, and an agent's files."""

import os
import sys

# Its generated code is too old for protobuf's fast implementation, and it must not find today's
# pyarrow, which another toolkit of this folder needs.
os.environ.update(PARL_BACKEND="paddle", PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION="python")
sys.modules["pyarrow"] = None

import numpy as np
import paddle
import parl
from paddle import nn
from stages import fix, stage

STATES = paddle.to_tensor(np.random.RandomState(0).randn(4, 3).astype("float32"))
CHOICES, ONES = paddle.to_tensor([[0], [1], [1], [0]]), paddle.ones([4, 1])


class Model(parl.Model):
    def __init__(self):
        super().__init__()
        self.actor, self.critic, self.worth = nn.Linear(3, 2), nn.Linear(5, 1), nn.Linear(3, 1)

    def forward(self, x):
        return nn.functional.softmax(self.actor(x))

    def policy(self, x):
        return self.actor(x)

    def value(self, x, action=None):
        return self.worth(x) if action is None else self.critic(paddle.concat([x, action], 1))

    def get_actor_params(self):
        return self.actor.parameters()

    def get_critic_params(self):
        return self.critic.parameters()


def learn(kind, settings, *batch):
    algorithm = getattr(parl.algorithms, kind)(fix(Model()), **settings)
    losses = [algorithm.learn(*batch) for _ in range(2)]
    if hasattr(algorithm, "sync_target"):
        algorithm.sync_target()
    return losses


def files():
    agent = parl.Agent(parl.algorithms.DQN(fix(Model()), gamma=0.9, lr=0.1))
    agent.save("agent.ckpt")
    agent.restore("agent.ckpt")
    agent.set_weights(agent.get_weights())
    agent.save_inference_model("exported/model", [[None, 3]], ["float32"])
    return paddle.jit.load("exported/model")(STATES)[0]


stage("DQN", learn, "DQN", {"gamma": 0.9, "lr": 0.1}, STATES, CHOICES, ONES, STATES * 2, ONES * 0)
stage("DDQN", learn, "DDQN", {"gamma": 0.9, "lr": 0.1}, STATES, CHOICES, ONES, STATES * 2, ONES * 0)
stage("policy gradient", learn, "PolicyGradient", {"lr": 0.1}, STATES, CHOICES, ONES)
stage(
    "DDPG",
    learn,
    "DDPG",
    {"gamma": 0.9, "tau": 0.1, "actor_lr": 0.1, "critic_lr": 0.1},
    STATES,
    STATES[:, :2],
    ONES,
    STATES * 2,
    ONES * 0,
)
stage(
    "PPO",
    learn,
    "PPO",
    {"initial_lr": 0.1},
    STATES,
    CHOICES[:, 0],
    ONES[:, 0],
    ONES[:, 0],
    -ONES[:, 0],
    STATES[:, 0],
)
stage("files", files)

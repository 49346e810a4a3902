# SPDX-License-Identifier: MIT
"""Train with torchao's optimizer on the host, which copies gradients and weights on a stream."""

import sys

from torchao.optim import CPUOffloadOptimizer
from training import network, train

model = network().cuda()
train(model, CPUOffloadOptimizer(model.parameters(), offload_gradients="--gradients" in sys.argv))

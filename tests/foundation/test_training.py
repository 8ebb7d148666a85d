"""Networks and the optimiser, against torch's own."""

import numpy as np
import pytest
import torch

from scmanifold._training.adam import Adam
from scmanifold._training.device import pick_device
from scmanifold._training.loop import History
from scmanifold._training.networks import LEAK, Networks, Weights


def test_a_stack_learns_like_separate_torch_networks_under_torch_adam():
    rng = np.random.default_rng(0)
    weights = Weights.random(2, [3, 8, 2], rng)
    x, y = (torch.tensor(rng.normal(size=(2, 40, width)), dtype=torch.float32) for width in (3, 2))
    stack = Networks(weights)
    adam = Adam(stack.parameters, (0.8, 0.95))
    for _ in range(30):
        adam.step((stack(x) - y).square().mean((1, 2)).sum(), 0.01)

    for index in range(2):
        network = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.LeakyReLU(LEAK), torch.nn.Linear(8, 2))
        for layer, matrix, bias in zip(network[::2], weights.matrices, weights.biases, strict=True):
            layer.load_state_dict({"weight": torch.tensor(matrix[index].T), "bias": torch.tensor(bias[index, 0])})
        optimiser = torch.optim.Adam(network.parameters(), 0.01, (0.8, 0.95))
        for _ in range(30):
            optimiser.zero_grad()
            (network(x[index]) - y[index]).square().mean().backward()
            optimiser.step()
        torch.testing.assert_close(stack(x)[index], network(x[index]), atol=1e-4, rtol=0)


def test_the_first_loss_that_is_not_finite_is_named():
    history = History()
    history.record(cycle=torch.tensor(1.0), adversarial=torch.tensor(2.0))
    with pytest.raises(FloatingPointError, match="adversarial loss is nan at step 2"):
        history.record(cycle=torch.tensor(1.0), adversarial=torch.tensor(torch.nan))


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "meta"])
def test_a_missing_device_is_refused(device):
    with pytest.raises(ValueError, match="device='cpu'"):
        pick_device(device)

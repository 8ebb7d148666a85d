"""The maths of matching, against independent implementations."""

import numpy as np
import pytest
import torch
from scipy.linalg import eigh
from scipy.optimize import linear_sum_assignment, minimize
from scipy.spatial.distance import cdist
from scipy.special import kl_div
from sklearn.linear_model import Ridge

from scmanifold._magan.transport import canonical_axes, cosine_cost, regress, transport, weighted_correlations


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tensors(*arrays):
    return [torch.tensor(array, dtype=torch.float32) for array in arrays]


def test_cosine_cost(rng):
    a, b = rng.normal(size=(5, 3)), rng.normal(size=(7, 3))
    np.testing.assert_allclose(cosine_cost(*tensors(a, b)), cdist(a, b, "cosine"), atol=1e-6)


@pytest.mark.parametrize(("blur", "balance"), [(0.2, 0.1), (0.1, 1.0)])
def test_the_plan_minimises_the_stated_objective(rng, blur, balance):
    cost, a, b = rng.random((4, 5)), rng.dirichlet(np.ones(4) * 5), rng.dirichlet(np.ones(5) * 5)

    def objective(logs):
        plan = np.exp(logs).reshape(cost.shape)
        marginals = kl_div(plan.sum(1), a).sum() + kl_div(plan.sum(0), b).sum()
        return (plan * cost).sum() + blur * kl_div(plan, np.outer(a, b)).sum() + balance * marginals

    best = minimize(objective, np.log(np.outer(a, b)).ravel(), method="BFGS", options={"gtol": 1e-9})
    plan = transport(*tensors(cost, a, b), blur, balance, 300)
    np.testing.assert_allclose(plan, np.exp(best.x).reshape(cost.shape), atol=1e-4)


def test_a_sharp_balanced_plan_is_the_best_assignment(rng):
    cost, mass = rng.random((6, 6)), np.full(6, 1 / 6)
    plan = transport(*tensors(cost, mass, mass), 0.02, 1000, 500)
    np.testing.assert_array_equal(plan.argmax(1), linear_sum_assignment(cost)[1])


def test_runs_in_a_stack_are_independent(rng):
    cost, a, b, blurs = tensors(rng.random((2, 4, 5)), np.full(4, 0.25), np.full(5, 0.2), [[[0.05]], [[0.3]]])
    together = transport(cost.clone(), a, b, blurs, 0.3)
    for run in (0, 1):
        np.testing.assert_allclose(together[run], transport(cost[run], a, b, float(blurs[run]), 0.3), rtol=1e-4)


def test_canonical_axes_solve_the_eigenproblem_of_the_listed_pairs(rng):
    a, b = rng.normal(size=(30, 4)), rng.normal(size=(40, 3))
    plan = np.exp(a[:, :3] @ b.T / 2)
    i, j = np.indices(plan.shape).reshape(2, -1)
    joint = np.cov(np.c_[a[i], b[j]].T, aweights=plan.ravel(), ddof=0)
    own_a, own_b = (x + 0.1 * x.diagonal().mean() * np.eye(len(x)) for x in (joint[:4, :4], joint[4:, 4:]))
    squares, vectors = eigh(joint[:4, 4:] @ np.linalg.solve(own_b, joint[4:, :4]), own_a)
    to_a, to_b = canonical_axes(*tensors(plan, a, b), 3, 0.1)
    np.testing.assert_allclose(to_a.axes.abs(), np.abs(vectors * np.abs(squares) ** 0.5)[:, :0:-1], atol=1e-3)
    cross = to_a.axes.numpy().T @ joint[:4, 4:] @ to_b.axes.numpy()
    np.testing.assert_allclose(cross, np.diag(squares[:0:-1] ** 1.5), atol=1e-3)


def test_weighted_regression_and_correlation(rng):
    x, mass = rng.normal(size=(50, 3)) + 2, rng.random(50)
    y = x @ rng.normal(size=(3, 3)) + rng.normal(size=(50, 3))
    penalty = 0.2 * np.cov(x.T, aweights=mass, ddof=0).diagonal().mean()
    expected = Ridge(penalty).fit(x, y, mass / mass.sum())
    slopes, intercept = regress(*tensors(x, y, mass), 0.2)
    np.testing.assert_allclose(slopes, expected.coef_.T, atol=1e-4)
    np.testing.assert_allclose(intercept, expected.intercept_, atol=1e-3)
    joint = np.cov(np.c_[x, y].T, aweights=mass)
    correlations = joint.diagonal(3) / np.sqrt(joint.diagonal()[:3] * joint.diagonal()[3:])
    np.testing.assert_allclose(weighted_correlations(*tensors(x, y, mass)), correlations, atol=1e-5)

import numpy as np
import pytest
import torch
from torch.distributions import Dirichlet, kl_divergence

from merit_staging.views.layout import grid_layout, view_fusion
from merit_training.staging.losses import dirichlet_divergence, integrated_cross_entropy, opinion_loss, overall_loss

HYBRID = view_fusion(grid_layout(), "hybrid")
RATE = torch.tensor([0.2, 0.15, 0.1, 0.55], dtype=torch.float64)


def test_cross_entropy_depends_on_the_label():
    assert integrated_cross_entropy(torch.tensor([10.0, 1.0]), torch.eye(2)).tolist() == pytest.approx(
        [0.100, 2.929], abs=1e-3
    )


def test_cross_entropy_is_the_integral_of_equation_12():
    torch.manual_seed(0)
    alpha = torch.tensor([3.0, 0.7, 5.0])
    sampled = -Dirichlet(alpha).sample((200_000,)).log().mean(0)
    assert torch.allclose(integrated_cross_entropy(alpha, torch.eye(3)), sampled, atol=0.02)


def test_divergence_is_torchs():
    torch.manual_seed(0)
    alpha, beta = 0.1 + 30 * torch.rand(2, 50, 4, dtype=torch.float64)
    assert torch.allclose(dirichlet_divergence(alpha, beta), kl_divergence(Dirichlet(alpha), Dirichlet(beta)))


def test_equations_14_and_15():
    torch.manual_seed(0)
    evidence, labels, beta = 5 * torch.rand(3, 10, 4, dtype=torch.float64), torch.tensor([0, 3, 1]), 4 * RATE
    expected = 0
    for views, label in zip(evidence, labels, strict=True):
        local = views[:9].sum(0)
        for opinion in (*views, local + views[9] + local * views[9] / 4):
            alpha = opinion + beta
            tilde = alpha.clone()
            tilde[label] = beta[label]
            penalty = kl_divergence(Dirichlet(tilde), Dirichlet(beta))
            expected += alpha.sum().digamma() - alpha[label].digamma() + 0.3 * penalty
    assert overall_loss(evidence, labels, RATE, 0.3, HYBRID).item() == pytest.approx(expected.item() / 3)


def test_evidence_for_the_right_class_is_free():
    right, label = torch.tensor([[0, 0, 50.0, 0]]), torch.tensor([2])
    assert opinion_loss(right, label, RATE, 1).item() == pytest.approx(opinion_loss(right, label, RATE, 0).item())


@pytest.mark.parametrize("rule", ["hybrid", "cumulative", "constraint"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("size", [0, 1e-4, 6e4, "largest"])
def test_loss_and_gradient_stay_finite(rule, dtype, size):
    evidence = torch.full((4, 10, 4), torch.finfo(dtype).max if size == "largest" else size, dtype=dtype)
    evidence.requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        loss = overall_loss(
            evidence,
            torch.tensor([0, 1, 3, 3]),
            torch.tensor([0.3, 0.2, 0.0, 0.5]),
            1.0,
            view_fusion(grid_layout(), rule),
        )
    loss.backward()
    assert loss.isfinite()
    assert evidence.grad.isfinite().all()


def test_numpy_and_torch_run_the_same_algebra():
    views = np.random.default_rng(0).uniform(0, 9, (3, 10, 4))
    assert HYBRID.views(torch.from_numpy(views)).numpy() == pytest.approx(HYBRID.views(views))

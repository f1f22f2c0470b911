import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from merit_staging.core.onnx import open_session
from merit_training.networks.unet import NETWORKS, DropoutUNet, NeuralLinearUNet
from merit_training.segmenter.learner import export, segmentation_loss
from merit_training.segmenter.patches import random_positions, sample_patch, surrounding


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("method", NETWORKS)
def test_the_exported_graph_gives_the_networks_logits_at_any_size(method, dimensions):
    network = NETWORKS[method](dimensions, 3, (4, 8)).eval()
    inputs = {"image": torch.rand(2, 1, *(8, 12, 20)[-dimensions:])}
    if network.noise_size:
        inputs["noise"] = torch.randn(network.noise_size)
    logits = open_session(export(network)).run(None, {name: value.numpy() for name, value in inputs.items()})[0]
    np.testing.assert_allclose(logits, network(*inputs.values()).detach(), atol=2e-3)


@pytest.mark.parametrize("kind", [DropoutUNet, NeuralLinearUNet])
def test_the_exported_graph_spreads_as_the_network_does_in_training(kind):
    network, image = kind(2, 2, (4, 8)).eval(), torch.rand(1, 1, 8, 8)
    session, rng = open_session(export(network)), np.random.default_rng(0)
    noises = rng.standard_normal((1500, network.noise_size), np.float32)
    drawn = np.concatenate([session.run(None, {"image": image.numpy(), "noise": noise})[0] for noise in noises])
    trained = network(image.expand(1500, -1, -1, -1)).detach().numpy()
    assert trained.std(0).mean() > 1e-3
    np.testing.assert_allclose(drawn.std(0), trained.std(0), rtol=0.2)
    np.testing.assert_allclose(drawn.mean(0), trained.mean(0), atol=0.2 * trained.std(0).max())


def test_the_last_layer_is_drawn_once_for_a_whole_mask():
    network = NeuralLinearUNet(2, 2, (4, 8)).eval()
    image, noise = torch.rand(1, 1, 8, 8), torch.randn(8)
    drawn = network(image, noise)
    with torch.no_grad():
        network.head.weight += (torch.log1p(network.rho.exp()) * noise.reshape(4, 2))[..., None, None]
    assert torch.allclose(drawn, network.head(network.features(image)), atol=1e-5)


def test_the_divergence_is_that_of_two_normal_distributions():
    network = NeuralLinearUNet(3, 2, (4, 8))
    posterior = Normal(network.head.weight.mean((2, 3, 4)), torch.log1p(network.rho.exp()))
    assert torch.allclose(network.divergence(), kl_divergence(posterior, Normal(0, 1)).sum())


def test_the_loss_is_nil_for_the_truth_and_blind_to_unlabelled_voxels():
    target = torch.eye(3)[torch.randint(3, (2, 6, 6))].movedim(-1, 1)
    logits = 30 * target
    assert segmentation_loss(logits, target) == pytest.approx(0, abs=1e-5)
    logits[..., 0] = logits[..., 0].roll(1, 1)
    assert segmentation_loss(logits, target) > 1
    target[..., 0] = 0
    assert segmentation_loss(logits, target) == pytest.approx(0, abs=1e-5)


def test_an_unbent_patch_is_a_plain_crop():
    volume = np.random.default_rng(0).random((9, 12, 15), np.float32)
    positions = random_positions(np.random.default_rng(0), (3, 5, 7), (1, 1, 1), turn=0, zoom=0, bend=0)
    box, indices = surrounding(positions + np.reshape([4, 6, 11], (3, 1, 1, 1)), volume.shape)
    np.testing.assert_allclose(sample_patch(volume[box][None], indices, (3, 5, 7))[0], volume[3:6, 4:9, 8:], atol=1e-5)

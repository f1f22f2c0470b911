import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from torch.optim.swa_utils import update_bn
from training.tiny import TINY

from merit_staging import MeritError
from merit_staging.inference.networks import Networks
from merit_staging.views.layout import grid_layout
from merit_training.networks.backbone import make_encoder
from merit_training.networks.merit import Merit, crop_local, make_global_encoder
from merit_training.networks.transformer import LocalityAttention, ShiftedPatches
from merit_training.staging.augment import augment, blurred, on_another_scanner
from merit_training.staging.corrupt import corrupt
from merit_training.staging.export import to_graph
from merit_training.staging.learner import MeritLearner
from merit_training.staging.settings import resolve_settings


def test_the_paper_preset_has_the_published_size_and_recipe():
    settings = resolve_settings(preset="paper", weights="none")
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in Merit(settings, 4).parameters()) // 10**6 == 243
    assert (settings.epochs, settings.vit_pretraining * 500, settings.learning_rate) == (500, 200, 1e-4)


def test_equation_11():
    torch.manual_seed(0)
    attention, tokens = LocalityAttention(5, 6, 1), torch.randn(5, 6)
    query, key, value = attention.to_qkv(tokens).chunk(3, -1)
    masked = (query @ key.T).fill_diagonal_(-torch.inf)
    expected = attention.out((masked / attention.log_temperature.exp().item()).softmax(-1) @ value)
    assert torch.allclose(attention(tokens[None])[0], expected, atol=1e-6)


def test_a_token_holds_its_patch_and_four_diagonal_shifts():
    patches, image = ShiftedPatches(4, 8), torch.arange(144.0).reshape(12, 12)
    patches.project = torch.nn.Identity()
    middle = patches(image[None])[0, 4].reshape(4, 4, 5)
    for channel, (top, left) in enumerate([(4, 4), (2, 2), (2, 6), (6, 2), (6, 6)]):
        assert torch.equal(middle[..., channel], image[top : top + 4, left : left + 4])


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_a_views_opinion_rests_on_its_own_pixels(preset):
    torch.manual_seed(0)
    network = Merit(resolve_settings(preset=preset, vit_heads=3, **TINY), 4).eval()
    rois = torch.randn(1, 160, 160).repeat(2, 1, 1)
    rois[1, :32, :32] += 3  # only the first local view and the global one hold this corner
    before, after = network(rois)[0]
    assert ((before - after).abs().amax(1) > 1e-6).tolist() == [True] + [False] * 8 + [True]


@pytest.mark.parametrize("global_encoder", ["backbone", "transformer"])
def test_a_step_under_mixed_precision_gives_every_weight_a_finite_gradient(global_encoder):
    torch.manual_seed(0)
    learner = MeritLearner(resolve_settings(**TINY, global_encoder=global_encoder), np.full(4, 0.25))
    with torch.autocast("cpu", torch.bfloat16):
        learner((augment(torch.randn(2, 192, 192), learner.settings), torch.tensor([0, 3])), 0.5).backward()
    assert all(weight.grad.isfinite().all() for weight in learner.parameters())
    assert next(learner.network.global_encoder.parameters()).grad.any()


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_augmentation_keeps_z_scores_as_they_are(preset):
    torch.manual_seed(0)
    levels = torch.tensor([-3.0, 0.5, 6.0])
    augmented = augment(levels[:, None, None].expand(3, 192, 192), resolve_settings(preset=preset))
    assert augmented.flatten(1).median(1).values.tolist() == pytest.approx(levels.tolist(), abs=0.7)


def test_corruption_changes_only_where_it_says():
    torch.manual_seed(0)
    views = crop_local(torch.randn(4, 160, 160), grid_layout()).flatten(0, 1)
    corrupted, where = corrupt(views)
    assert (corrupted - views)[where < 1e-4].abs().max() < 0.01
    assert (corrupted - views).abs().amax((1, 2)).min() > 0.1


def test_pretrained_weights_come_from_the_hub_or_a_file(tmp_path):
    import timm
    from safetensors.torch import save_file

    original = timm.create_model("resnet18.a1_in1k", pretrained=True)
    save_file(original.state_dict(), tmp_path / "model.safetensors")
    for source in ("imagenet", str(tmp_path / "model.safetensors")):
        trunk = make_encoder(resolve_settings(trunk_blocks=(1, 1), weights=source), 96)
        assert torch.allclose(trunk[0].weight, original.conv1.weight.sum(1, keepdim=True))
        assert torch.equal(trunk[-1][0].conv2.weight, original.layer2[0].conv2.weight)
    with pytest.raises(MeritError, match="--weights"):
        make_encoder(resolve_settings(weights=tmp_path / "missing.safetensors"), 96)


def test_blurring_is_scipys_along_each_axis():
    image = np.random.default_rng(0).normal(size=(40, 40)).astype(np.float32)
    ours = blurred(torch.tensor(image)[None], torch.tensor([[[0.7]]]), torch.tensor([[[2.0]]]))[0].numpy()
    assert np.allclose(ours[10:30, 10:30], gaussian_filter(image, (0.7, 2))[10:30, 10:30], atol=1e-3)


def test_another_scanner_is_sharper_or_smoother_and_keeps_the_anatomy_and_its_z_score():
    torch.manual_seed(0)
    disc = torch.tensor(np.hypot(*(np.indices((160, 160)) - 80)) < 60) + 0.03 * torch.randn(160, 160)
    roi = (disc - disc.mean()) / disc.std()
    changed = on_another_scanner(roi.expand(64, -1, -1))
    grain = changed[:, 60:100, 60:100].diff().std((1, 2)) / roi[60:100, 60:100].diff().std()
    assert grain.min() < 0.5 and grain.max() > 2
    assert changed.mean((1, 2)).abs().max() < 1e-3 and (changed.std((1, 2)) - 1).abs().max() < 1e-3
    assert (changed * roi).mean((1, 2)).min() > 0.75


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shared_trunk": False, "views_per_side": 2, "corrupted_views": 0, "enlarge_px": 32},
        {"trunk": "test_vit.r160_in1k", "frozen": True},
        {"trunk": "test_efficientnet.r160_in1k"},
    ],
    ids=str,
)
def test_any_backbone_is_exported_and_maps_a_tile_as_it_does_a_view(options):
    torch.manual_seed(0)
    network = Merit(resolve_settings(**TINY | options), 4).eval()
    networks, rois = Networks([to_graph(network)]), torch.randn(2, 160, 160)
    evidence, views = networks(rois.numpy()), crop_local(rois, network.layout)
    assert np.allclose(evidence.views, network(rois)[0].detach(), atol=1e-4)
    middle = views.shape[1] // 2
    assert np.allclose(networks.tile_maps(views[:, middle].contiguous().numpy()), evidence.maps[:, middle], atol=1e-4)


@pytest.mark.parametrize(
    ("trunk", "shape"), [("vit_small_patch14_dinov2", (384, 7, 7)), ("swin_tiny_patch4_window7_224", (768, 3, 3))]
)
def test_a_transformer_gives_a_map_of_the_whole_view_and_is_tuned_gently(trunk, shape):
    settings = resolve_settings(trunk=trunk, weights="none")
    with torch.device("meta"):
        assert make_encoder(settings, 96)(torch.empty(1, 1, 96, 96)).shape[1:] == shape
    assert settings.learning_rate == 1e-4


def test_training_leaves_a_frozen_backbone_and_its_statistics_alone():
    torch.manual_seed(0)
    network = Merit(resolve_settings(**TINY, frozen=True), 4)
    backbone, head = network.local.branches[0][0][0], network.local.branches[0][1]
    backbone.state_dict()["1.running_mean"].fill_(0.5)  # as pretraining leaves them
    before, rois = {name: tensor.clone() for name, tensor in backbone.state_dict().items()}, torch.randn(2, 160, 160)
    network(rois)[0].sum().backward()
    torch.optim.AdamW(network.parameters()).step()
    update_bn([rois], network)
    assert all(torch.equal(tensor, before[name]) for name, tensor in backbone.state_dict().items())
    assert head.weight.grad.any()


def test_the_global_views_gradients_stay_sound_in_bf16_on_a_map_of_one_cell():
    settings = resolve_settings(trunk="test_efficientnet.r160_in1k", weights="none", enlarge_px=32)
    torch.manual_seed(0)
    encoder = make_global_encoder(settings, 4)
    for _ in range(20):  # the faulty kernel reads memory that was left over
        torch.full((2**16,), torch.nan)
        with torch.autocast("cpu", torch.bfloat16):
            logits = encoder(torch.randn(4, 160, 160))
        (gradient,) = torch.autograd.grad(logits.float().square().sum(), encoder.context[0].weight)
        assert gradient.isfinite().all() and not gradient[..., 0, :].any()  # that row of the kernel meets only padding

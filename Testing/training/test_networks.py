import numpy as np
import pytest
import torch
from training.tiny import TINY

from merit_staging import MeritError
from merit_staging.views.layout import grid_layout
from merit_training.networks.backbone import make_encoder
from merit_training.networks.merit import Merit, crop_local
from merit_training.networks.transformer import LocalityAttention, ShiftedPatches
from merit_training.staging.augment import augment
from merit_training.staging.corrupt import corrupt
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


def test_a_step_under_mixed_precision_gives_every_weight_a_finite_gradient():
    torch.manual_seed(0)
    learner = MeritLearner(resolve_settings(**TINY), np.full(4, 0.25))
    with torch.autocast("cpu", torch.bfloat16):
        learner((torch.randn(2, 160, 160), torch.tensor([0, 3])), 0.5).backward()
    assert all(weight.grad.isfinite().all() for weight in learner.parameters())
    assert learner.network.global_encoder.transformer.blocks[1].attend[1].log_temperature.grad != 0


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
        trunk = make_encoder("resnet18.a1_in1k", (1, 1), source, 96)
        assert torch.allclose(trunk[0].weight, original.conv1.weight.sum(1, keepdim=True))
        assert torch.equal(trunk[-1][0].conv2.weight, original.layer2[0].conv2.weight)
    with pytest.raises(MeritError, match="--weights"):
        make_encoder("resnet18.a1_in1k", (1,), str(tmp_path / "missing.safetensors"), 96)

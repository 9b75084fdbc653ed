import pytest

import rushlight as torch
from rushlight import nn


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    ("kind", "groups"), [("Linear", 1), ("Conv2d", 2), ("ConvTranspose2d", 1), ("ConvTranspose2d", 2)]
)
def test_a_fused_layer_computes_both(kind, groups, bias, affine):
    torch.manual_seed(0)
    if kind == "Linear":
        layer, norm, x = nn.Linear(4, 6, bias), nn.BatchNorm1d(6, affine=affine), torch.randn(3, 4)
    else:
        layer = getattr(nn, kind)(4, 6, 2, groups=groups, bias=bias)
        norm, x = nn.BatchNorm2d(6, affine=affine), torch.randn(3, 4, 3, 3)
    for each in (*norm.parameters(), norm.running_mean, norm.running_var):
        nn.init.uniform_(each, 0.5, 2)
    fuse = nn.utils.fuse_linear_bn_eval if kind == "Linear" else nn.utils.fusion.fuse_conv_bn_eval
    with pytest.raises(AssertionError, match="only for eval"):
        fuse(layer, norm)
    fused = fuse(layer.eval(), norm.eval(), *[True] * ("Transpose" in kind))
    torch.testing.assert_close(fused(x), norm(layer(x)))


@pytest.mark.parametrize("bias", [True, False])
def test_fused_weights_keep_their_dtype(agrees, bias):
    def program(torch):
        conv = torch.nn.Conv1d(2, 3, 1, bias=bias).double()
        return torch.nn.utils.fuse_conv_bn_weights(conv.weight, conv.bias, *torch.rand(2, 3), 0.1, None, None)

    agrees(program)

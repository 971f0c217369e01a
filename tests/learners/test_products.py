import pytest
import torch

from proofshield.learners.sac.networks import Networks, Pass
from proofshield.native import has_avx512


@pytest.fixture(autouse=True, params=["native", "avx2"])
def instructions(request, monkeypatch):
    if request.param == "avx2":
        torch.backends.cpu.get_cpu_capability()  # Torch reads the variable once, and must not see it.
        monkeypatch.setenv("ATEN_CPU_CAPABILITY", "avx2")
        assert not has_avx512()


@pytest.mark.parametrize(
    ("count", "sizes", "batch", "learning"),
    [
        (1, (1, 1), 1, 1),
        (2, (3, 1, 1), 2, 1),
        (3, (7, 13, 5, 2), 33, 31),
        (1, (17, 65, 9), 70, 35),
        (2, (4, 32, 32, 1), 64, 64),
    ],
)
def test_passes_of_any_shape_agree_with_autograd(count, sizes, batch, learning):
    generator = torch.Generator().manual_seed(100)
    networks = Networks(count, sizes, generator)
    ours = Pass(networks, batch, learning)
    for _ in range(2):  # The second round finds the buffers used.
        inputs = torch.randn(batch, sizes[0], generator=generator)
        slopes = torch.randn(count, learning, sizes[-1], generator=generator)
        ours.inputs[:], ours.output_gradient[:] = inputs.T, slopes.mT

        leaves = networks.weights.clone().requires_grad_(), inputs.requires_grad_()
        values = inputs
        for depth, layer in enumerate(networks.split(leaves[0])):
            values = (values.relu() if depth else values) @ layer[..., :-1].mT + layer[:, None, :, -1]
        by_weights, by_inputs = torch.autograd.grad(values[:, :learning], leaves, slopes)

        torch.testing.assert_close(torch.as_tensor(ours.forward()), values.mT)
        torch.testing.assert_close(ours.backward_to_weights(), by_weights)
        torch.testing.assert_close(torch.as_tensor(ours.backward_to_inputs()), by_inputs[:learning].T)

import ml_dtypes
import numpy as np
import pytest

from tests.low_bit.weights import blocks_of

hub = pytest.importorskip("huggingface_hub")
safetensors = pytest.importorskip("safetensors.numpy")
example = pytest.importorskip("examples.quantize_checkpoint")


def test_a_real_checkpoint_loses_at_most_half_a_step():
    rows = list(example.errors(hub.hf_hub_download(example.DEFAULT_MODEL, "model.safetensors")))
    assert len(rows) == 40
    for _, shape, largest, sizes, worst in rows:
        assert [8 * size / np.prod(shape) for size in sizes[3:]] == pytest.approx(
            [4.25, 4.25, 4.5], abs=0.05
        )
        # A scale is rounded too, and MXFP4 holds what lies from 6 to 8 steps at 6.
        half_steps = largest * np.array([1 / 254, 2**-8, 16 / 448, 1.001 / 14, 1 / 4, 17 / 16 / 6])
        assert (half_steps / 20 < worst)[:3].all() and min(worst) > 0
        assert (worst <= half_steps * 1.0001).all()


def test_a_local_file_with_a_dead_channel(tmp_path, capsys):
    weights = np.array([[0, 0], [127, 0.5]], ml_dtypes.bfloat16)
    path = str(tmp_path / "model.safetensors")
    safetensors.save_file({"w": weights, "bias": np.ones(2), "ids": np.ones((1, 2), int)}, path)
    example.main([path])
    *_, titles, row, _, bits = capsys.readouterr().out.splitlines()
    assert titles.split() == [
        "shape",
        "weight",
        "int8",
        "bfloat16",
        "float8",
        "int4",
        "MXFP4",
        "NVFP4",
    ]
    assert row.split()[:6] == ["w", "(2,", "2)", "127.000", "5.00e-01", "0.00e+00"]
    assert "nan" not in row and bits.split()[3:5] == ["24.00", "16.00"]


def test_its_mxfp4_has_torchaos_bytes():
    torch = pytest.importorskip("torch")
    to_mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor").to_mx
    weights = blocks_of(32, 100)[2:]
    scales, codes = to_mx(torch.from_numpy(weights), torch.float4_e2m1fn_x2, 32)
    for ours, theirs in zip(example.to_mxfp4(weights), (codes, scales), strict=True):
        np.testing.assert_array_equal(ours.view("uint8"), theirs.view(torch.uint8))

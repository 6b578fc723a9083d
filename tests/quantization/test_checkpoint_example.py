import ml_dtypes
import numpy as np
import pytest

hub = pytest.importorskip("huggingface_hub")
safetensors = pytest.importorskip("safetensors.numpy")
example = pytest.importorskip("examples.quantize_checkpoint")


def test_a_real_checkpoint_loses_at_most_half_a_step():
    rows = list(example.errors(hub.hf_hub_download(example.DEFAULT_MODEL, "model.safetensors")))
    assert len(rows) == 40
    for _, _, largest, worst in rows:
        half_steps = largest * np.array([1 / 254, 2**-8, 16 / 448])
        assert (half_steps / 20 < worst).all() and (worst <= half_steps * 1.0001).all()


def test_a_local_file_with_a_dead_channel(tmp_path, capsys):
    weights = np.array([[0, 0], [127, 0.5]], ml_dtypes.bfloat16)
    path = str(tmp_path / "model.safetensors")
    safetensors.save_file({"w": weights, "bias": np.ones(2), "ids": np.ones((1, 2), int)}, path)
    example.main([path])
    *_, titles, row = capsys.readouterr().out.splitlines()
    assert titles.split() == ["shape", "weight", "int8", "bfloat16", "float8"]
    assert row.split()[:6] == ["w", "(2,", "2)", "127.000", "5.00e-01", "0.00e+00"]

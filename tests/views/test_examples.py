import numpy as np
import pytest

from examples import heat


def test_the_plate_cools_as_the_heat_equation_says():
    ours, theirs = heat.lowest_mode(65), heat.lowest_mode(65)
    for rate in (0.2, 0.2, 0.1):
        heat.fused_advance(ours, rate)
        heat.advance(theirs, rate)
    np.testing.assert_array_equal(ours, theirs)
    expected = heat.lowest_mode(65) * heat.exact_decay(65, 0.5, heat.STEPS)
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_a_photograph_has_scikit_images_colours():
    skimage, lab = pytest.importorskip("skimage"), pytest.importorskip("examples.lab")
    image = skimage.data.astronaut()
    found = lab.fused_srgb_to_lab(image)
    np.testing.assert_allclose(found, lab.srgb_to_lab(image), atol=1e-11)
    # Its matrix and its white have more digits than the standard's.
    np.testing.assert_allclose(found, skimage.color.rgb2lab(image), atol=0.03)
    assert lab.fused_srgb_to_lab.explain(image).loops == 1

"""Convert a photograph from sRGB to CIE L*a*b*, in one loop over its pixels.

The conversion is plain NumPy. The photograph is NASA's portrait of Eileen Collins, which
scikit-image ships.
"""

import timeit

import numpy as np
from skimage import data

import lanewise as lw

TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
WHITE = TO_XYZ.sum(axis=1)


def srgb_to_lab(image):
    """From uint8, with the channels last."""
    rgb = image / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = linear @ TO_XYZ.T / WHITE
    f = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz / (3 * (6 / 29) ** 2) + 4 / 29)
    x, y, z = f[..., 0], f[..., 1], f[..., 2]
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)


fused_srgb_to_lab = lw.kernel(srgb_to_lab, strict=True)


def main():
    image = data.astronaut()
    print(fused_srgb_to_lab.explain(image))
    for name, convert in (("NumPy", srgb_to_lab), ("lanewise", fused_srgb_to_lab)):
        mean = convert(image).mean(axis=(0, 1)).round(3)
        seconds = min(timeit.repeat(lambda f=convert: f(image), number=1))
        print(f"{name:8} mean colour {mean} in {1e3 * seconds:.1f} ms")


if __name__ == "__main__":
    main()

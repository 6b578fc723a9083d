"""Element-wise formulas from many fields, as their users write them in NumPy."""

import ml_dtypes
import numpy as np
from scipy import special

WORKLOADS = []


def workload(name, dtype, *intervals):
    """List a formula, with the type and the range of each of its arrays."""

    def register(function):
        WORKLOADS.append((name, np.dtype(dtype), intervals, function))
        return function

    return register


@workload("Black-Scholes call price", "float64", (50, 150), (50, 150), (0.1, 3), (0.1, 0.6))
def black_scholes(spot, strike, years, volatility):
    rate = 0.03
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    n1 = 0.5 + 0.5 * special.erf(d1 * 0.5**0.5)
    n2 = 0.5 + 0.5 * special.erf((d1 - spread) * 0.5**0.5)
    return spot * n1 - strike * np.exp(-rate * years) * n2


@workload("Haversine distance", "float64", (-1.5, 1.5), (-3.1, 3.1), (-1.5, 1.5), (-3.1, 3.1))
def haversine(lat1, lon1, lat2, lon2):
    north_south = np.sin((lat2 - lat1) / 2) ** 2
    east_west = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371.0 * np.arcsin(np.sqrt(north_south + east_west))


@workload("Gaussian mixture log-density", "float64", (-6, 6))
def gaussian_mixture(x):
    density = 0.0
    for weight, mean, deviation in ((0.5, -2.0, 0.8), (0.3, 0.5, 0.5), (0.2, 3.0, 1.5)):
        peak = weight / (deviation * 6.283185307179586**0.5)
        density = density + peak * np.exp(-0.5 / deviation**2 * (x - mean) ** 2)
    return np.log(density)


@workload("Planck's law", "float64", (2e-7, 3e-6), (2000, 10000))
def planck(wavelength, kelvin):
    fifth_power = (wavelength**2) ** 2 * wavelength
    return 1.191042972e-16 / (fifth_power * np.expm1(1.438776877e-2 / (wavelength * kelvin)))


@workload("Kepler's equation", "float64", (0, 6.28), (0, 0.5))
def kepler(mean_anomaly, eccentricity):
    anomaly = mean_anomaly
    for _ in range(3):
        residual = anomaly - eccentricity * np.sin(anomaly) - mean_anomaly
        anomaly = anomaly - residual / (1 - eccentricity * np.cos(anomaly))
    return anomaly


@workload("Buckingham potential", "float64", (1, 3), (1, 3), (1, 3))
def buckingham(dx, dy, dz):
    r2 = dx**2 + dy**2 + dz**2
    return 1388.773 * np.exp(-2.76 * np.sqrt(r2)) - 175.0 / (r2 * r2 * r2)


@workload("Hodgkin-Huxley gate", "float64", (-80, 30), (0, 1))
def hodgkin_huxley(millivolts, m):
    opening = 0.1 * (millivolts + 40) / -np.expm1(-0.1 * (millivolts + 40))
    closing = 4 * np.exp(-(millivolts + 65) / 18)
    return m + 0.01 * (opening * (1 - m) - closing * m)


@workload("sRGB gamma", "float32", (0, 1))
def srgb(linear):
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


@workload("Wet-bulb temperature", "float32", (-10, 45), (5, 99))
def wet_bulb(celsius, humidity):
    """Stull's fit."""
    return (
        celsius * np.arctan(0.151977 * np.sqrt(humidity + 8.313659))
        + np.arctan(celsius + humidity)
        - np.arctan(humidity - 1.676331)
        + 0.00391838 * humidity * np.sqrt(humidity) * np.arctan(0.023101 * humidity)
        - 4.686035
    )


@workload("Box-Muller transform", "float32", (1e-7, 1), (0, 1))
def box_muller(u, v):
    return np.sqrt(-2 * np.log(u)) * np.cos(6.283185307179586 * v)


@workload("Audio compressor", "float32", (-1, 1))
def compressor(sample):
    excess = 20 * np.log10(np.abs(sample) + 1e-6) + 18
    return np.where(excess > 0, sample * np.exp(-0.75 * 0.11512925 * excess), sample)


@workload("Terrain hillshade", "float32", (-2, 2), (-2, 2))
def hillshade(dx, dy):
    slope = np.arctan(np.sqrt(dx**2 + dy**2))
    aspect = np.arctan2(dy, -dx)
    return 255 * (0.7071 * np.cos(slope) + 0.7071 * np.sin(slope) * np.cos(2.356 - aspect))


@workload("Focal loss", "float32", (-6, 6), (0, 1))
def focal_loss(logit, target):
    p = 1 / (1 + np.exp(-logit))
    cross_entropy = np.log1p(np.exp(logit)) - target * logit
    return 0.25 * (target - p) ** 2 * cross_entropy


@workload("Weight merge", ml_dtypes.bfloat16, (-1, 1), (-1, 1), (-1, 1))
def weight_merge(base, first, second):
    return base + 0.6 * (first - base) + 0.4 * (second - base)

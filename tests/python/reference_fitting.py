"""Curves to fit, and answers for them that owe nothing to Zono."""

from dataclasses import dataclass, field

import numpy as np
from scipy import optimize, special

RESPONSE = np.diff(special.erf((np.arange(17) - 8) / 3)) / 2

RHO = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * np.sqrt(1 + z) - 2,
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": np.log1p,
}
RHO_SLOPE = {
    "linear": np.ones_like,
    "soft_l1": lambda z: 1 / np.sqrt(1 + z),
    "huber": lambda z: 1 / np.sqrt(np.maximum(z, 1)),
    "cauchy": lambda z: 1 / (1 + z),
}


@dataclass
class Curves:
    model: object
    xdata: object
    ydata: np.ndarray
    p0: np.ndarray
    options: dict = field(default_factory=dict)

    def arguments(self, convert=np.asarray):
        is_tuple = isinstance(self.xdata, tuple)
        xdata = tuple(map(convert, self.xdata)) if is_tuple else convert(self.xdata)
        return self.model, xdata, convert(self.ydata), convert(self.p0)

    def in_type(self, dtype):
        return Curves(*self.arguments(lambda array: np.asarray(array, dtype)), self.options)

    def excess(self, x, row):
        """The share of the loss that SciPy still gains from x, in float64."""
        model, xdata, ydata, _ = self.in_type(float).arguments()
        return excess(model, xdata, ydata.reshape(-1, ydata.shape[-1])[row], x, **self.options)


def residuals(mean, y, sigma=1, loss="linear", f_scale=1):
    """Their squares add up to the loss."""
    if loss == "poisson":
        terms = 2 * special.kl_div(y, mean)
    else:
        terms = f_scale**2 * RHO[loss](((mean - y) / sigma / f_scale) ** 2)
    return np.sign(mean - y) * np.sqrt(np.maximum(terms, 0))


def excess(model, xdata, y, x, lower=-np.inf, upper=np.inf, **options):
    def misfit(parameters):
        return residuals(model(xdata, *parameters), y, **options)

    start = np.clip(np.asarray(x, float), lower, upper)
    tight = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
    with np.errstate(all="ignore"):
        found = optimize.least_squares(
            misfit,
            start,
            "3-point",
            (lower, upper),
            x_scale="jac",
            max_nfev=50 if len(y) < 10**6 else 2,
            **tight,
        )
    return 1 - 2 * found.cost / np.sum(misfit(start) ** 2)


def jacobian(model, xdata, x, step=1e-6):
    x = np.asarray(x, float)
    moves = np.diag(step * np.maximum(np.abs(x), 1e-3))
    columns = [(model(xdata, *x + h) - model(xdata, *x - h)) / (2 * h.sum()) for h in moves]
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def _means(model, xdata, truth):
    blocks = np.array_split(truth, len(truth) // 2000 + 1)
    return np.concatenate([model(xdata, *block.T[..., None]) for block in blocks])


def bell(t, height, centre, width, background):
    return height * np.exp(-0.5 * ((t - centre) / width) ** 2) + background


def relaxation(t, s0, t2):
    return s0 * np.exp(-t / t2)


def peak(count):
    rng, t = np.random.default_rng(2), np.arange(32.0)
    truth = rng.uniform([50, 12, 2, 5], [150, 20, 4, 15], (count, 4))
    ydata = _means(bell, t, truth) + 2 * rng.standard_normal((count, 32))
    errors = rng.uniform(-1, 1, (count, 4)) * [0.3, 0.1, 0.3, 0.3]
    return Curves(bell, t, ydata, truth * (1 + errors))


def decay(count):
    rng, t = np.random.default_rng(0), 10.0 * np.arange(1, 17)
    truth = rng.uniform([500, 30], [3000, 200], (count, 2))
    ydata = _means(relaxation, t, truth) + 20 * rng.standard_normal((count, 16))
    return Curves(relaxation, t, ydata, np.array([1000.0, 80]))


def ivim(count):
    def signal(b, s0, fraction, slow, fast):
        return s0 * (fraction * np.exp(-b * fast) + (1 - fraction) * np.exp(-b * slow))

    rng = np.random.default_rng(0)
    b = np.array([0, 5, 10, 20, 30, 40, 60, 80, 100, 150, 200, 300, 400, 600, 800, 1000.0])
    truth = rng.uniform([500, 0.05, 0.5e-3, 0.01], [1500, 0.3, 2e-3, 0.08], (count, 4))
    ydata = _means(signal, b, truth) + 10 * rng.standard_normal((count, 16))
    bounds = {"lower": [0, 0, 0, 0.005], "upper": [np.inf, 1, 0.004, 0.2]}
    return Curves(signal, b, ydata, np.array([1000, 0.15, 1e-3, 0.03]), bounds)


def spot(count):
    def counts(pixels, photons, x0, y0, width, background):
        x, y = pixels
        shape = np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * width**2))
        return photons / (2 * np.pi * width**2) * shape + background

    rng, pixels = np.random.default_rng(0), tuple(np.indices((7, 7), float).reshape(2, 49)[::-1])
    truth = rng.uniform([500, 2.3, 2.3, 0.9, 2], [3000, 3.7, 3.7, 1.4, 20], (count, 5))
    ydata = rng.poisson(_means(counts, pixels, truth)).astype(float)
    return Curves(counts, pixels, ydata, np.array([1500, 3, 3, 1.2, 10]), {"loss": "poisson"})


def lifetime(count, has_response=False):
    def decays(t, a1, tau1, a2, tau2, background):
        return a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2) + background

    def blurred(t, a1, tau1, a2, tau2, background):
        return np.convolve(decays(t, a1, tau1, a2, tau2, 0), RESPONSE)[: len(t)] + background

    rng, t = np.random.default_rng(0), 0.1 * np.arange(128)
    truth = rng.uniform([300, 0.3, 100, 2, 1], [1000, 0.7, 400, 3.5, 5], (count, 5))
    means = _means(decays, t, truth)
    if has_response:
        blur = np.array([np.convolve(row, RESPONSE)[:128] for row in np.eye(128)])
        means = (means - truth[:, 4:]) @ blur + truth[:, 4:]
    model, p0 = blurred if has_response else decays, np.array([500, 0.5, 200, 2.5, 3])
    return Curves(model, t, rng.poisson(means).astype(float), p0, {"loss": "poisson", "lower": 0})


def spectrum(count):
    def lines(x, offset, slope, *triples):
        y = offset + slope * (x - 1000)
        for height, centre, width in zip(*[iter(triples)] * 3, strict=True):
            y = y + height / (1 + ((x - centre) / width) ** 2)
        return y

    rng, x = np.random.default_rng(0), np.linspace(400, 1600, 1024)
    p0 = np.array([50, 0, 100, 620, 12, 200, 1000, 8, 80, 1035, 10, 120, 1450, 20.0])
    truth = p0 + rng.uniform(-1, 1, (count, 14)) * [
        20,
        0.02,
        40,
        5,
        3,
        80,
        4,
        2,
        30,
        4,
        2,
        50,
        8,
        5,
    ]
    return Curves(lines, x, _means(lines, x, truth) + 3 * rng.standard_normal((count, 1024)), p0)


def beam(side):
    def profile(pixels, height, x0, y0, wide, narrow, angle, background):
        x, y = pixels[0] - x0, pixels[1] - y0
        u, v = np.cos(angle) * x + np.sin(angle) * y, np.cos(angle) * y - np.sin(angle) * x
        return height * np.exp(-0.5 * ((u / wide) ** 2 + (v / narrow) ** 2)) + background

    pixels = tuple(np.indices((side, side), float).reshape(2, -1)[::-1] / side)
    noise = 20 * np.random.default_rng(0).standard_normal(side**2)
    ydata = profile(pixels, 900, 0.52, 0.47, 0.15, 0.08, 0.6, 100) + noise
    return Curves(profile, pixels, ydata, np.array([700, 0.5, 0.5, 0.12, 0.1, 0.4, 80]))

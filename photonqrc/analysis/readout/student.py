"""Student's 95% point. Importing SciPy's would take a fifth of the time of `photonqrc train`."""

import math

import numpy as np


def student_95(degrees: int) -> float:
    """The t that |T| stays below with chance 0.95, for whole `degrees` of freedom ν.

    With t = √ν tan θ, the density is proportional to cos^(ν−1) θ. It falls, so Newton's method
    rises steadily to the answer. Integrating by parts gives the chance as a sum.
    """
    powers = np.arange(1 + degrees % 2, degrees, 2)
    # ∫ cosⁿ θ from 0 to π/2, for the powers n on the way up to ν − 1, and the one before them.
    wallis = np.cumprod(np.r_[np.pi / 2 if degrees % 2 else 1, np.maximum(powers - 1, 1) / powers])
    angle = 0.0
    while True:
        sine, cosine = math.sin(angle), math.cos(angle)
        chance = degrees % 2 * angle / (np.pi / 2)
        chance += sine * (cosine ** (powers - 1) / (powers * wallis[1:])).sum()
        step = (0.95 - chance) * wallis[-1] / cosine ** (degrees - 1)
        angle += step
        if step < 1e-10 * angle:
            return math.sqrt(degrees) * math.tan(angle)

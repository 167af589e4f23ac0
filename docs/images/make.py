"""Redraw the README's plot, which is one of the report's: python docs/images/make.py"""

from pathlib import Path
from tempfile import TemporaryDirectory

import photonqrc as qrc
from photonqrc.report.drawing import styled
from photonqrc.report.readout import error_against_features

with TemporaryDirectory() as folder, styled():
    curves = qrc.score_curves(qrc.acquire("paper", folder), exact=True).sel(split="test")
    figure = error_against_features(curves, "r2", "test 1 − R²")
    figure.savefig(Path(__file__).with_name("error.png"), dpi=130)

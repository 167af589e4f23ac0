"""A hidden chip behind `serve`, calibrated through RemoteEngine."""

import photonqrc as qrc
from tests.calibration import twin_measures as measures
from tests.calibration.hidden_chips import hidden_chip


def test_a_served_chip_comes_back_and_its_twin_trains_a_readout(tmp_path):
    chip = hidden_chip(100)
    with measures.served(chip, tmp_path, measures.Seeded) as device:
        record = qrc.calibrate(device, 5_000_000, yes=True, progress=False)
        on_twin, on_chip = measures.readout_scores(device, 100_000, train=40, test=16, seed=2)
    assert record.simulated
    assert max(measures.largest_errors(record, chip)) < 0.03
    assert on_chip > 0.8
    assert abs(on_twin - on_chip) < 0.05

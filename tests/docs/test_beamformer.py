import numpy as np
import pytest
from example_rig import load

beamformer = load("beamformer")
WIDTH = 41


def test_the_maps_are_the_powers_of_steered_signals_and_capon_parts_the_sources(device):
    if device.backend == "webgpu":
        pytest.skip("Mesa takes 15 s to compile the inverse of a complex 8 x 8 matrix")
    signals = beamformer.listen(200, 0.1)
    delay_and_sum, capon = beamformer.map_sky(signals, WIDTH)

    axis = np.linspace(-1, 1, WIDTH)
    phases = np.exp(2j * np.pi * np.stack(np.meshgrid(axis, axis), -1) @ beamformer.ANTENNAS.T).reshape(
        -1, len(signals)
    )
    # Capon's weights give the least power of all those that pass the steered direction unchanged.
    weights = np.linalg.solve(signals @ signals.conj().T, phases.T).T
    for found, each in ((delay_and_sum, phases), (capon, weights)):
        steered = each.conj() @ signals / np.sum(each.conj() * phases, axis=1, keepdims=True)
        np.testing.assert_allclose(found.ravel(), np.mean(abs(steered) ** 2, axis=1), rtol=2e-3)

    columns, rows = np.rint((beamformer.SOURCES.T + 1) * (WIDTH - 1) / 2).astype(int)
    between = rows[:2].sum() // 2, columns[:2].sum() // 2
    assert capon[rows, columns].min() > 3 * capon[between]
    assert delay_and_sum[rows, columns].min() < delay_and_sum[between]

"""Row 30: one step of `design`, beside the same objective under `jax.jit`."""

import time

import numpy as np

from benchmarks.harness import Row, best_time
from photonqrc.acquisition.prepare import prepare
from photonqrc.analysis.design.input_layer import STIFFNESS, InputLayer
from photonqrc.analysis.design.models import goals_for
from photonqrc.analysis.design.noise import MARGIN
from photonqrc.analysis.design.objective import Objective
from photonqrc.analysis.design.variables import Unitary
from photonqrc.feature_sets.moments import Moments


def in_jax(z, y, state, start, shots):
    """The value and gradient for an ideal chip, with each sum as one matrix product."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    modes, (rows, columns) = len(state["unitary"]), z.shape
    j, k = (np.append(each, range(modes)) for each in np.triu_indices(modes, 1))
    pairs, split = len(j) - modes, modes * columns
    number = np.zeros((modes, modes), int)
    number[j, k] = number[k, j] = range(len(j))
    a, b, member = j[:pairs], k[:pairs], np.eye(modes)
    given = start[:split].reshape(modes, columns)[:, :-1]
    centred, varying = y - y.mean(axis=0), z[:, :-1].any(axis=0).sum()

    def objective(x):
        layer, half = x[:split].reshape(modes, -1), x[split:].reshape(modes, modes) * (1 + 1j) / 2
        U = jax.scipy.linalg.expm(1j * (half + half.conj().T)) @ state["unitary"]
        r = jax.nn.sigmoid(z @ layer.T) * state["squeezing_gain"][0, 0]
        n, s = jnp.sinh(r) ** 2, jnp.sinh(2 * r) / 2
        normal, anomalous, m = (U[j].conj() * U[k]).T, (U[j] * U[k]).T, n @ (abs(U) ** 2).T
        C = (n @ normal.real) ** 2 + (n @ normal.imag) ** 2
        C += (s @ anomalous.real) ** 2 + (s @ anomalous.imag) ** 2
        C, mm = C.at[:, pairs:].add(m), m[:, j] * m[:, k]
        R = C + mm
        F = jnp.hstack([m, R[:, :pairs]])
        RR, mC, mean_C = R.T @ R / rows, m.T @ C / rows, C.mean(axis=0)

        cross = mC[b, number[:, a]] + mC[a, number[:, b]]
        cross += (member[:, a] + member[:, b]) * mean_C[:pairs]
        both = RR[number[a[:, None], a], number[b[:, None], b]]
        both += RR[number[a[:, None], b], number[b[:, None], a]]
        both += jnp.diag(mean_C[:pairs]) - 2 * mm[:, :pairs].T @ mm[:, :pairs] / rows
        shared = mC[b, :pairs].T * (member[a] + member[b])[:, a]
        shared += mC[a, :pairs].T * (member[a] + member[b])[:, b]
        V = jnp.block([[mean_C[number], cross], [cross.T, both + shared + shared.T]])
        mean, mR = F.mean(axis=0), m.T @ R[:, :pairs] / rows
        G = jnp.block([[m.T @ m / rows, mR], [mR.T, RR[:pairs, :pairs]]]) - jnp.outer(mean, mean)
        total, link = G + (V + MARGIN * jnp.diag(mean)) / shots, F.T @ centred / rows
        w = jax.lax.stop_gradient(jax.scipy.linalg.solve(total, link, assume_a="pos"))
        loss = (centred**2).sum() / rows + (w * (total @ w - 2 * link)).sum()
        moved = ((layer[:, :-1] - given) ** 2).sum()
        return jnp.log(loss) + STIFFNESS * modes * varying * moved / rows

    return jax.jit(jax.value_and_grad(objective))


def step(experiment, steps):
    """JAX's compilation is shared among the `steps` of a whole design."""
    setup = prepare(experiment)
    twin, state, examples = setup.record.twin, setup.encoder.state, setup.examples
    X, y = examples.rows(examples.is_train), examples.targets.values[examples.is_train]
    y = (y == np.unique(y)) * 1.0 if examples.targets.are_labels else y / y.std()
    layer, rows = InputLayer(state, X, None), np.arange(len(X))
    (goal,) = goals_for(twin, setup.circuits, Moments(tuple(range(twin.modes)), 2), 100_000, y)
    ours = Objective(state, [layer, Unitary(state)], X, goal)
    x = ours.start + 0.05 * np.random.default_rng(0).normal(size=len(ours.start))

    peer = in_jax(layer.standard(X), y, state, ours.start, goal.shots)
    start = time.process_time()
    value, gradient = map(np.asarray, peer(x))
    compiling = time.process_time() - start
    found = ours(x, rows)
    np.testing.assert_allclose(found.value, value, rtol=1e-6)
    np.testing.assert_allclose(found.gradient, gradient, atol=1e-5 * abs(gradient).max())
    warm, own = best_time(lambda: np.asarray(peer(x)[1])), best_time(lambda: ours(x, rows))
    work = f"One step of `design`, {twin.modes} modes, {len(X):,} rows"
    return [
        Row(work, f"`jax.jit`, compiled once for {steps} steps", warm + compiling / steps, own, 2),
        Row(work, "`jax.jit`, not counting its compilation", warm, own, 0),
    ]


ROWS = {30: lambda: [*step("paper", 400), *step("digits", 60)]}

"""Row 32's peers, run in MerLin's environment: pattern_peers.py WORK.npz RESULT.npz"""

import sys
import time

import exqalibur
import numpy as np
import perceval as pcvl
import torch
from merlin import ComputationSpace
from merlin.pcvl_pytorch import CircuitConverter, build_slos_distribution_computegraph


def mesh(modes):
    circuit, count = pcvl.Circuit(modes), 0
    for layer in range(modes):
        for top in range(layer % 2, modes - 1, 2):
            inner, outer = pcvl.P(f"x{count:04}"), pcvl.P(f"x{count + 1:04}")
            for part in (pcvl.PS(outer), pcvl.BS(), pcvl.PS(inner), pcvl.BS()):
                circuit.add(top, part)
            count += 2
    return circuit


def in_circuit_order(phases):
    """MerLin numbers parameters as the light meets them: a gate's outer phase comes first."""
    return phases.reshape(len(phases), -1, 2)[..., ::-1].reshape(len(phases), -1).copy()


def perceval(settings, state):
    """The compiled class behind the SLOS backend, without its Python wrapper."""
    slos, photons = exqalibur.SLOS_V3(), pcvl.BasicState(state)
    circuit = mesh(len(state))
    parameters = sorted(circuit.get_parameters(), key=lambda p: p.name)

    def one(setting):
        if setting.ndim == 1:
            for parameter, phase in zip(parameters, setting.tolist(), strict=True):
                parameter.set_value(phase)
            setting = circuit.compute_unitary()
        slos.set_unitary(setting)
        slos.set_input_state(photons)
        return slos.all_probabilities()

    def work(keep=False):
        # Lists that are dropped at once, and never made an array, cost the least.
        if keep:
            return [one(setting) for setting in few]
        for setting in few:
            one(setting)
        return None

    few = settings[: 20 if settings.ndim == 2 else None]
    return work, len(few)


def merlin(settings, state, batch):
    """In single precision and without gradients, which is its fastest."""
    graph = build_slos_distribution_computegraph(
        len(state), sum(state), computation_space=ComputationSpace.FOCK, keep_keys=False
    )
    from_phases = settings.ndim == 2
    if from_phases:
        converter = CircuitConverter(mesh(len(state)), ["x"])
        given = torch.tensor(in_circuit_order(settings), dtype=torch.float32)
    else:
        given = torch.tensor(settings, dtype=torch.complex64)

    @torch.inference_mode()
    def work(keep=False):
        unitaries = converter.to_tensor(given) if from_phases else given
        parts = [graph.compute_probs(part, state) for part in unitaries.split(batch)]
        return torch.vstack(parts).numpy() if keep else None

    return work, len(settings)


def seconds_each(work, inputs):
    times = []
    for _ in range(4):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / inputs


def main(given, out):
    torch.set_num_threads(1)
    with np.load(given) as file:
        settings, state = file["settings"], file["state"].tolist()
    peers = {
        "perceval": [perceval(settings, state)],
        "merlin": [merlin(settings, state, len(settings) // parts) for parts in (1, 5, 25)],
    }
    found = {name: ways[0][0](keep=True) for name, ways in peers.items()}
    for name, ways in peers.items():
        found[f"{name}_seconds"] = min(seconds_each(*way) for way in ways)
    np.savez(out, **found)


if __name__ == "__main__":
    main(*sys.argv[1:])

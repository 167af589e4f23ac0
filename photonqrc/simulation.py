"""Exact features and shots of your own circuits, in memory."""

import xarray as xr

from photonqrc.arguments import whole_number
from photonqrc.counts.features import resolve_order
from photonqrc.counts.labelled import label_features
from photonqrc.counts.table import Counts
from photonqrc.errors import InputError
from photonqrc.model.abilities import as_sent
from photonqrc.model.exact import exact_features
from photonqrc.model.sampling import sample_counts
from photonqrc.seeds import derive_seed, new_seed
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.experiment import MAX_SHOTS
from photonqrc.spec.profile import DeviceLike, DeviceProfile, load_profile
from photonqrc.store.calibrations import twin_in_force


def exact(device: DeviceLike, circuits: Circuits, max_order: int | None = None) -> xr.DataArray:
    """The features that infinitely many shots would give, over (input, feature).

    For hardware they are those of its twin. One squeezer has the mean count sinh²r:

    >>> features = qrc.exact("sim5", qrc.Circuits([1.0, 0, 0, 0, 0], unitary=np.eye(5)))
    >>> round(features.sel(feature="n0").item(), 4)
    1.3811
    """
    twin = twin_in_force(load_profile(device).fed_by(getattr(circuits, "transfer", None)))
    order = resolve_order(twin.modes, max_order)
    return label_features(exact_features(twin, as_sent(twin, circuits), order), twin.modes, order)


def sample(device: DeviceLike, circuits: Circuits, shots: int, seed: int | None = None) -> Counts:
    """A histogram of `shots` exact shots for each circuit, on a simulator.

    The same seed gives the same shots of the same circuits, and unrelated shots of other ones.

    >>> circuits = qrc.Circuits(np.full((3, 5), 0.2), unitary=np.eye(5))
    >>> qrc.sample("sim5", circuits, shots=1000, seed=1).shots(0).shape  # (shot, mode)
    (1000, 5)
    """
    profile, shots = load_profile(device), whole_number("shots", shots, most=MAX_SHOTS)
    require_simulator(profile)
    circuits = as_sent(profile, circuits)
    seed = new_seed() if seed is None else whole_number("seed", seed, 0)
    return sample_counts(profile, Batch.of(circuits, shots, derive_seed(seed, circuits.digest())))


def require_simulator(profile: DeviceProfile) -> None:
    if not profile.is_simulator:
        raise InputError(
            f'Device "{profile.name}" is hardware, whose shots always go into a stored run. Use '
            "photonqrc.acquire, or a simulator's profile."
        )

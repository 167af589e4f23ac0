"""The light that the fits of a chip and of its sources can take."""

from photonqrc.errors import InputError
from photonqrc.spec.profile import DeviceProfile


def require_fittable_light(profile: DeviceProfile, purpose: str) -> None:
    """`purpose` begins the refusal: "A calibration"."""
    if profile.single_photons:
        raise InputError(
            f'{purpose} fits squeezed light, and device "{profile.name}" has single-photon '
            "sources. Write its measured transmission, visibility and g2 into the profile, and "
            "test those on any run with `photonqrc validate`."
        )
    if least := profile.detectors.min_photons:
        raise InputError(
            f'{purpose} needs every pulse, the empty ones too, and device "{profile.name}" keeps '
            f"only those with detectors.min_photons = {least}. Take the shots with a copy of the "
            "profile that lacks this key, and write the values that are found into this one."
        )

"""The names that users are promised: those of `photonqrc`, and some at module paths."""

import inspect
from functools import cached_property
from importlib import import_module

import photonqrc as qrc

#: What the docs of a release import, by module.
DOCUMENTED = {
    "counts.subsets": "Subset",
    "counts.table": "Counts",
    "devices.conformance": "CHECKS Nonconforming check_driver",
    "devices.contract": "Description Device JobFailed JobUnknown NoAnswer PassingFault open_device",
    "devices.server.serving": "Server",
    "devices.strawberry.library": "import_strawberryfields",
    "errors": "DeviceError",
    "model.sampling": "largest_block sample_counts sampling_cost",
    "seeds": "new_seed",
    "spec.circuits": "Circuits",
    "spec.profile": "load_profile",
}

#: Members by which the package's own modules work together. All others are public.
INTERNAL = {
    "Circuits": "as_rows digest dims from_settings has_unitary_per_circuit only_squeezed",
    "Counts": "kernel_arrays pulses with_blocks with_rows",
    "Description": "repeat_guard",
    "DeviceProfile": "columns_of fed_by kept_in reached_as size_of stands_for_hardware",
    "Experiment": "gives_interferometer rooted_at storable",
    "Run": "account chip_counts exact_of feature_chooser require_shots screened through "
    "stored_post_selection",
}


def top_level():
    found = {name: getattr(qrc, name) for name in qrc.__all__}
    for module, names in DOCUMENTED.items():
        home = import_module(f"photonqrc.{module}")
        found |= {name: getattr(home, name) for name in names.split()}
    return found


def members(cls):
    """The functions behind a class's public methods and properties, but not other libraries'."""
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        if isinstance(member, cached_property):
            member = member.func
        member = getattr(member, "fget", None) or getattr(member, "__func__", member)
        is_ours = inspect.isfunction(member) and member.__module__.startswith("photonqrc.")
        if is_ours and name[0] != "_" and name not in INTERNAL.get(cls.__name__, "").split():
            yield name, member


def public_objects():
    """By name, such as "train" or "Run.select", all that needs a docstring of its own."""
    found = top_level()
    # A tuple has no docstring, so its module's stands for it.
    found["CHECKS"] = import_module("photonqrc.devices.conformance")
    for name, cls in top_level().items():
        if inspect.isclass(cls):
            new = {key: each for key, each in members(cls) if each not in found.values()}
            found |= {f"{name}.{key}": each for key, each in new.items()}
    return found

"""Where a server of Xanadu's protocol answers, and the token for it."""

import xcc
from pydantic import SecretStr, ValidationError

from photonqrc.devices.address import Address, plain_host, resolve_address
from photonqrc.errors import InputError
from photonqrc.spec.profile import Remote

#: Xanadu's cloud, which has closed. xcc still has it as its default and writes it to its file.
CLOSED_HOST = xcc.Settings.model_fields["HOST"].default


def find_address(remote: Remote) -> Address:
    if plain_host(remote.host) == CLOSED_HOST:
        raise InputError(
            f"{CLOSED_HOST} is Xanadu's cloud, which has closed. Set [remote] host to your own "
            "server."
        )
    given = _settings(file=None).model_dump(exclude_unset=True, include={"HOST", "PORT", "TLS"})
    if plain_host(given.get("HOST", "")) == CLOSED_HOST:
        given = {}
    return resolve_address(remote, "XANADU_CLOUD", *map(given.get, ("HOST", "PORT", "TLS")))


def find_tokens() -> tuple[SecretStr, SecretStr]:
    """The refresh and the access token, of which one may be empty."""
    for file in (None, xcc.settings.get_path_to_env_file()):
        refresh, access = _tokens_in(file)
        if refresh or access:
            return refresh, access
    raise InputError(
        "There is no token for the device. Set XANADU_CLOUD_REFRESH_TOKEN to the one that its "
        "server was started with, or use --dry-run, which needs none."
    )


def _tokens_in(file: str | None) -> tuple[SecretStr, SecretStr]:
    settings = _settings(file)
    return (
        SecretStr((settings.REFRESH_TOKEN or "").strip()),
        SecretStr((settings.ACCESS_TOKEN or "").strip()),
    )


def _settings(file: str | None) -> xcc.Settings:
    try:
        return xcc.Settings(_env_file=file, _env_ignore_empty=True)
    except ValidationError as error:
        problem = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
    # Raised out here so that it is not chained to pydantic's error, which shows the values.
    raise InputError(f"A XANADU_CLOUD_ setting in {file or 'the environment'} is wrong. {problem}.")

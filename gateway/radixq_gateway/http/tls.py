"""The certificate and key of a gateway that serves HTTPS."""

import ssl
from pathlib import Path
from typing import NoReturn

from radixq_shared.errors import CommandError
from radixq_shared.settings import GatewaySettings


def tls_context(settings: GatewaySettings) -> ssl.SSLContext | None:
    certificate, key = settings.ssl_certfile, settings.ssl_keyfile
    if certificate is None:
        if key is not None:
            raise CommandError("--ssl-keyfile needs --ssl-certfile.")
        return None
    # OpenSSL's own errors name neither the file nor the cause.
    if b"CERTIFICATE-----" not in (pem := _read(certificate, "--ssl-certfile")):
        raise CommandError(f"--ssl-certfile {certificate} holds no certificate in PEM format.")
    if key is None and b"PRIVATE KEY-----" not in pem:
        raise CommandError(f"--ssl-certfile {certificate} holds no key, so add --ssl-keyfile.")
    if key is not None and b"PRIVATE KEY-----" not in _read(key, "--ssl-keyfile"):
        raise CommandError(f"--ssl-keyfile {key} holds no private key in PEM format.")

    def refuse_to_prompt() -> NoReturn:
        raise CommandError(f"The key in {key or certificate} must not have a passphrase.")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, refuse_to_prompt)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            problem = "does not belong to the key"
        else:
            problem = f"cannot be used ({error.reason or 'a file is damaged'}) with the key"
        raise CommandError(
            f"The certificate in {certificate} {problem} in {key or certificate}."
        ) from error
    return context


def _read(path: Path, flag: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CommandError(f"Cannot read {flag} {path}: {error.strerror}.") from error

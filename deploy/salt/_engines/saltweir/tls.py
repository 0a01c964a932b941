"""
Mutual TLS from a shared secret. Everyone who has the secret derives the same
certificate authority from it, and issues themselves a certificate.
"""

import base64
import datetime
import functools
import ssl
import tempfile
from collections.abc import Sequence
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# What a secret is for. The one admits saltweir; the other is known to masters only.
LINK, SEAL = "link", "seal"


def read_keys(path: str) -> list[bytes]:
    """Read a file of one or two keys. Raises OSError, or ValueError with what to do."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        lines = [text for line in file.read(1 << 16).splitlines() if (text := line.partition("#")[0].strip())]
    try:
        keys = [base64.b64decode(line, validate=True) for line in lines]
    except ValueError:
        keys = []
    if len(keys) not in (1, 2) or any(len(key) != 32 for key in keys):
        raise ValueError(f"{path} must hold one or two keys, a line each, as `saltweir link-key` prints them")
    return keys


def derive(secret: bytes, purpose: str, label: str, size: int) -> bytes:
    return bytes(HKDF(hashes.SHA256(), size, None, f"saltweir {purpose} 1 {label}".encode()).derive(secret))


def server_name(secret: bytes, purpose: str) -> str:
    """The name by which a client says which secret it has."""
    return f"{derive(secret, purpose, 'name', 8).hex()}.{purpose}.invalid"


def client(secret: bytes, purpose: str) -> ssl.SSLContext:
    return _context(secret, purpose, server=False)


def server(secrets: Sequence[bytes], purpose: str) -> ssl.SSLContext:
    contexts = {server_name(secret, purpose): _context(secret, purpose, server=True) for secret in secrets}

    def choose(connection: Any, name: str | None, _: Any) -> int | None:
        if name not in contexts:
            return ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
        connection.context = contexts[name]
        return None

    first = _strict(ssl.PROTOCOL_TLS_SERVER)
    first.sni_callback = choose
    first.num_tickets = 0
    return first


def _strict(protocol: Any) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_mode = ssl.CERT_REQUIRED
    return context


@functools.lru_cache(maxsize=8)
def _context(secret: bytes, purpose: str, server: bool) -> ssl.SSLContext:
    name = server_name(secret, purpose)
    issuer = "saltweir_" + name.partition(".")[0]
    authority = Ed25519PrivateKey.from_private_bytes(derive(secret, purpose, "authority", 32))
    key = Ed25519PrivateKey.generate()
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH if server else ExtendedKeyUsageOID.CLIENT_AUTH])
    root = _certificate(issuer, authority, issuer, authority, x509.BasicConstraints(ca=True, path_length=0))
    leaf = _certificate(name, key, issuer, authority, usage, x509.SubjectAlternativeName([x509.DNSName(name)]))

    context = _strict(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=root.decode())
    # The ssl module takes a key from a file only.
    with tempfile.NamedTemporaryFile() as file:
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        file.write(key.private_bytes(*form) + leaf)
        file.flush()
        context.load_cert_chain(file.name)
    return context


def _certificate(subject: str, key: Any, issuer: str, authority: Any, *extensions: Any) -> bytes:
    # It is valid at any date, so that a wrong clock cannot cut the link.
    builder = x509.CertificateBuilder(
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, issuer)]),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.datetime(2000, 1, 1),
        not_valid_after=datetime.datetime(9999, 12, 31),
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=True)
    return bytes(builder.sign(authority, None).public_bytes(serialization.Encoding.PEM))

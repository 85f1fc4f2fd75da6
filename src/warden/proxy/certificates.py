"""Makes certificates. Costly to import, so only `authority` does, when its cache has none."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from warden.proxy.address import as_address

_USAGES = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
_UNUSED = dict.fromkeys((*_USAGES, "encipher_only", "decipher_only"), False)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text[:64])])


def _draft(name: x509.Name, key: ec.EllipticCurvePrivateKey, days: int, ca: bool) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=2))
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca, 0 if ca else None), critical=True)
        .add_extension(x509.KeyUsage(True, key_cert_sign=ca, crl_sign=ca, **_UNUSED), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)


def new_authority(days: int) -> bytes:
    """A key and its self-signed certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Warden sandbox CA {x509.random_serial_number() % 16**8:08x}")
    return _pem(key, _draft(name, key, days, ca=True).issuer_name(name).sign(key, hashes.SHA256()))


def issue(authority: bytes, host: str, days: int) -> bytes:
    """A key and its certificate for `host`."""
    signer = serialization.load_pem_private_key(authority, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    address = as_address(host)
    names = x509.SubjectAlternativeName([x509.IPAddress(address) if address else x509.DNSName(host)])
    draft = (
        _draft(_name(host), key, days, ca=False)
        .issuer_name(x509.load_pem_x509_certificate(authority).subject)
        .add_extension(names, critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
    )
    return _pem(key, draft.sign(signer, hashes.SHA256()))

"""The metrics API's own certificate. The replicas share it through a Secret, and the APIService trusts it alone."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from jitney_operator import kinds
from jitney_operator.cluster import ApiError, Cluster
from jitney_operator.installation import Installation

_LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True)
class Certificate:
    pem: bytes
    key_pem: bytes = field(repr=False)

    @classmethod
    def issue(cls, host: str, now: datetime) -> "Certificate":
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "jitney-operator")])
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + _LIFETIME)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return cls(certificate.public_bytes(pem), key_pem)


async def shared_certificate(cluster: Cluster, installation: Installation) -> Certificate:
    while not (secret := await installation.get_or_create(cluster, kinds.SECRET)).get("data"):
        issued = Certificate.issue(f"{installation.key.name}.{installation.key.namespace}.svc", datetime.now(UTC))
        data = {"tls.crt": b64encode(issued.pem).decode(), "tls.key": b64encode(issued.key_pem).decode()}
        try:
            await cluster.replace(kinds.SECRET, secret | {"data": data})
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:  # Which means that the other replica was first.
                raise
    return Certificate(b64decode(secret["data"]["tls.crt"]), b64decode(secret["data"]["tls.key"]))

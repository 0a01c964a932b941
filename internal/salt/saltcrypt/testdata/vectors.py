"""Print test vectors made by the installed Salt, as JSON.

Run by `go test -tags vectors ./internal/salt/saltcrypt`. The key protects nothing.
"""

import base64
import hashlib
import json

import salt.crypt
import salt.payload
import salt.version


def text(data: bytes) -> str:
    return base64.b64encode(data).decode()


private_pem, public_pem = salt.crypt.gen_keys(2048)
private = salt.crypt.PrivateKey.from_str(private_pem)
public = salt.crypt.PublicKey.from_str(public_pem)
# Several, so that X9.31 sends s for some and n-s for others.
key_strings = [salt.crypt.Crypticle.generate_key_string() for _ in range(8)]
key = key_strings[0]
crypticle = salt.crypt.Crypticle({}, key)
loads = [("", {}), ("", "7 bytes"), ("0123456789abcdef" * 2, {"fun": "test.ping", "arg": [1]})]

vectors = {
    "Salt": salt.version.__version__,
    "Private": private_pem,
    "Public": public_pem,
    "KeyString": key,
    "Sealed": [
        {"Nonce": nonce, "Packed": text(salt.payload.dumps(load)), "Sealed": text(crypticle.dumps(load, nonce))}
        for nonce, load in loads
    ],
    "Encrypted": {a: text(public.encrypt(key, a)) for a in ("OAEP-SHA1", "OAEP-SHA224")},
    "Signed": {a: text(private.sign(key, a)) for a in ("PKCS1v15-SHA1", "PKCS1v15-SHA224")},
    "Token": text(private.encrypt(b"salt")),
    "SignedKeyStrings": {
        k: text(private.encrypt(hashlib.sha256(k.encode()).hexdigest().encode())) for k in key_strings
    },
}
print(json.dumps(vectors, indent=1))

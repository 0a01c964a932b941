package saltcrypt

import (
	"crypto/hmac"
	"crypto/sha256"
)

// Sealed reports whether a message was sealed with this key. It decrypts nothing.
func (c *Crypticle) Sealed(message []byte) bool {
	end := len(message) - sha256.Size
	return end >= 0 && hmac.Equal(message[end:], c.mac(message[:end]))
}

// Equal reports whether both are the same key.
func (c *Crypticle) Equal(other *Crypticle) bool { return hmac.Equal(c.hmacKey, other.hmacKey) }

package saltcrypt

import (
	"crypto/hmac"
	"crypto/sha256"
)

// Sealed reports whether a message was sealed with this key. It decrypts nothing.
func (c *Crypticle) Sealed(message []byte) bool {
	end := len(message) - sha256.Size
	if end < 0 {
		return false
	}
	mac := hmac.New(sha256.New, c.hmacKey)
	mac.Write(message[:end])
	return hmac.Equal(message[end:], mac.Sum(nil))
}

// Equal reports whether both are the same key.
func (c *Crypticle) Equal(other *Crypticle) bool { return hmac.Equal(c.hmacKey, other.hmacKey) }

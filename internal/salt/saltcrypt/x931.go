package saltcrypt

import (
	"bytes"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/hex"
	"math/big"
)

// Salt signs two things with ANSI X9.31 padding, and hashes neither. The
// standard library has no such padding, so this file uses math/big, which does
// not run in constant time. That is why it offers no way to sign a message of
// a peer's choosing.

const tokenText = "salt"

// Token returns the `tok` by which a minion's requests prove its identity. It
// never changes and takes milliseconds to make, so keep it.
func (k *PrivateKey) Token() []byte { return k.signX931([]byte(tokenText)) }

// VerifyToken checks a minion's Token.
func (k *PublicKey) VerifyToken(token []byte) error { return k.verifyX931([]byte(tokenText), token) }

// SignKeyString returns the inner `sig` of a sign-in reply, by which a master
// vouches for its AES key. Equal signatures mean equal keys.
func (k *PrivateKey) SignKeyString(keyString string) []byte { return k.signX931(hexDigest(keyString)) }

// VerifyKeyString checks a signature made by SignKeyString.
func (k *PublicKey) VerifyKeyString(keyString string, signature []byte) error {
	return k.verifyX931(hexDigest(keyString), signature)
}

func hexDigest(text string) []byte {
	digest := sha256.Sum256([]byte(text))
	return hex.AppendEncode(nil, digest[:])
}

func (k *PrivateKey) signX931(message []byte) []byte {
	n, size := k.key.N, k.key.Size()
	s := new(big.Int).Exp(padX931(message, size), k.key.D, n)
	if other := new(big.Int).Sub(n, s); other.Cmp(s) < 0 {
		s = other
	}
	return s.FillBytes(make([]byte, size))
}

func (k *PublicKey) verifyX931(message, signature []byte) error {
	n, size := k.key.N, k.key.Size()
	s := new(big.Int).SetBytes(signature)
	if len(signature) != size || s.Cmp(n) >= 0 {
		return rsa.ErrVerification
	}
	want := padX931(message, size)
	got := s.Exp(s, big.NewInt(int64(k.key.E)), n)
	// The signer sends the smaller of s and n-s.
	if got.Cmp(want) != 0 && got.Sub(n, got).Cmp(want) != 0 {
		return rsa.ErrVerification
	}
	return nil
}

// padX931 returns the block 6B BB...BB BA message CC. For a key too small to
// hold it, the block exceeds the modulus, and so nothing verifies.
func padX931(message []byte, size int) *big.Int {
	block := append([]byte{0x6b}, bytes.Repeat([]byte{0xbb}, max(size-len(message)-3, 0))...)
	block = append(append(append(block, 0xba), message...), 0xcc)
	return new(big.Int).SetBytes(block)
}

package saltcrypt

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

type vectors struct {
	Private, Public, KeyString string
	Sealed                     []struct {
		Nonce          string
		Packed, Sealed []byte
	}
	Encrypted        map[Encryption][]byte // KeyString
	Signed           map[Signing][]byte    // KeyString
	Token            []byte
	SignedKeyStrings map[string][]byte
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readVectors(t *testing.T) (v vectors) {
	t.Helper()
	const path = "testdata/vectors.json"
	if err := json.Unmarshal(must(os.ReadFile(path)), &v); err != nil {
		t.Fatal(err)
	}
	if len(v.Sealed) == 0 || len(v.Encrypted) == 0 || len(v.Signed) == 0 || len(v.SignedKeyStrings) == 0 {
		t.Fatalf("%s lacks some vectors", path)
	}
	return v
}

func flipped(b []byte, at int) []byte {
	b = slices.Clone(b)
	b[at] ^= 1
	return b
}

func TestAgreesWithSalt(t *testing.T) {
	v := readVectors(t)
	private, public := must(ParsePrivateKey([]byte(v.Private))), must(ParsePublicKey([]byte(v.Public)))
	stranger := must(GenerateKey()).Public()

	t.Run("keys", func(t *testing.T) {
		if got := private.Public().PEM(); got != strings.TrimSpace(v.Public) {
			t.Errorf("the public key is\n%s\nbut Salt wrote\n%s", got, v.Public)
		}
		if !public.Equal(private.Public()) || public.Equal(stranger) {
			t.Error("Equal is wrong")
		}
	})
	t.Run("Crypticle", func(t *testing.T) {
		c := must(NewCrypticle(v.KeyString))
		for _, s := range v.Sealed {
			ours := c.Seal(s.Packed, s.Nonce)
			for _, sealed := range [][]byte{s.Sealed, ours} {
				if got, err := c.Open(sealed, s.Nonce); err != nil || !bytes.Equal(got, s.Packed) {
					t.Errorf("opened %q, %v; want %q", got, err, s.Packed)
				}
			}
			if len(ours) != len(s.Sealed) || bytes.Equal(ours, c.Seal(s.Packed, s.Nonce)) {
				t.Errorf("%q is sealed in %d bytes where Salt has %d, or twice alike", s.Packed, len(ours), len(s.Sealed))
			}
		}
	})
	t.Run("OAEP", func(t *testing.T) {
		for algorithm, theirs := range v.Encrypted {
			for _, ciphertext := range [][]byte{theirs, must(public.Encrypt([]byte(v.KeyString), algorithm))} {
				if got, err := private.Decrypt(ciphertext, algorithm); string(got) != v.KeyString {
					t.Errorf("%s: decrypted %q, %v", algorithm, got, err)
				}
			}
		}
		if _, err := public.Encrypt(nil, "OAEP-MD5"); err == nil {
			t.Error("an unknown algorithm was taken")
		}
	})
	t.Run("PKCS1v15", func(t *testing.T) {
		message := []byte(v.KeyString)
		for algorithm, theirs := range v.Signed {
			if !bytes.Equal(must(private.Sign(message, algorithm)), theirs) || public.Verify(message, theirs, algorithm) != nil {
				t.Errorf("%s: Salt signs differently", algorithm)
			}
			if public.Verify(flipped(message, 0), theirs, algorithm) == nil || public.Verify(message, theirs, "none") == nil {
				t.Errorf("%s: another message or an unknown algorithm verifies", algorithm)
			}
		}
	})
	t.Run("X9.31", func(t *testing.T) {
		if !bytes.Equal(private.Token(), v.Token) || public.VerifyToken(v.Token) != nil {
			t.Error("Salt makes another token")
		}
		for _, bad := range [][]byte{nil, flipped(v.Token, 9), append([]byte{0}, v.Token...), bytes.Repeat([]byte{0xff}, len(v.Token))} {
			if public.VerifyToken(bad) == nil {
				t.Errorf("the token %x verifies", bad)
			}
		}
		for key, theirs := range v.SignedKeyStrings {
			if !bytes.Equal(private.SignKeyString(key), theirs) || public.VerifyKeyString(key, theirs) != nil {
				t.Errorf("Salt signs %s differently", key)
			}
			if public.VerifyKeyString(NewKeyString(), theirs) == nil || stranger.VerifyKeyString(key, theirs) == nil {
				t.Errorf("the signature of %s fits another AES key or another master", key)
			}
		}
	})
}

func TestOpenRefusesWhatWasNotSealedForIt(t *testing.T) {
	c, nonce := must(NewCrypticle(NewKeyString())), NewNonce()
	sealed := c.Seal([]byte{0x80}, nonce)
	wrong := [][]byte{[]byte("bad load"), must(NewCrypticle(NewKeyString())).Seal([]byte{0x80}, nonce)}
	for i := range sealed {
		wrong = append(wrong, sealed[:i], flipped(sealed, i))
	}
	for _, message := range wrong {
		if _, err := c.Open(message, nonce); !errors.Is(err, ErrWrongKey) {
			t.Errorf("opening %x: %v, want ErrWrongKey", message, err)
		}
	}
	if _, err := c.Open(sealed, NewNonce()); err == nil || errors.Is(err, ErrWrongKey) {
		t.Errorf("opening with another nonce: %v", err)
	}
}

// Every minion has the AES key, so a valid HMAC says nothing of what is inside.
func FuzzOpenWithAValidHMAC(f *testing.F) {
	for _, seed := range []string{"pickle::\x80\x07\x07\x07\x07\x07\x07\x07", "pickle::1234567\xff", "pickle::1234567\x00", "pickle::1234567\x10", ""} {
		f.Add([]byte(seed))
	}
	c := must(NewCrypticle(NewKeyString()))
	f.Fuzz(func(t *testing.T, plain []byte) {
		plain = plain[:len(plain)-len(plain)%aes.BlockSize]
		sealed := make([]byte, aes.BlockSize+len(plain))
		cipher.NewCBCEncrypter(c.block, sealed[:aes.BlockSize]).CryptBlocks(sealed[aes.BlockSize:], plain)
		got, err := c.Open(append(sealed, c.mac(sealed)...), "")
		if err == nil && !bytes.HasPrefix(plain[:len(plain)-1], append([]byte(marker), got...)) {
			t.Errorf("%q was opened as %q", plain, got)
		}
	})
}

func TestKeyForms(t *testing.T) {
	key := must(GenerateKey())
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	if !must(ParsePrivateKey(encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key.key))))).Public().Equal(key.Public()) {
		t.Error("PKCS #8 gave another key")
	}
	if !must(ParsePublicKey(encode("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&key.key.PublicKey)))).Equal(key.Public()) {
		t.Error("PKCS #1 gave another key")
	}
	other := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	for want, text := range map[string][]byte{
		"not a private key": []byte(key.Public().PEM()),
		"passphrase":        encode("ENCRYPTED PRIVATE KEY", []byte("x")),
		"damaged":           encode("RSA PRIVATE KEY", []byte("x")),
		"not an RSA key":    encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(other))),
	} {
		if _, err := ParsePrivateKey(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	for _, text := range [][]byte{nil, encode("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(other.Public())))} {
		if _, err := ParsePublicKey(text); err == nil {
			t.Errorf("%q was taken for an RSA public key", text)
		}
	}
	if _, err := NewCrypticle("c2hvcnQ="); err == nil {
		t.Error("a short AES key was taken")
	}
}

package envelope

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"

	"github.com/saltweir/saltweir/report"
)

// maxKey is far above the PEM of a 16384-bit key.
const maxKey = 16 << 10

// Fingerprint hashes a public key in PEM as `salt-key -f` does.
func Fingerprint(pem []byte) report.Fingerprint {
	if len(pem) > maxKey {
		return report.Fingerprint{}
	}
	if pem = bytes.TrimSpace(pem); bytes.IndexByte(pem, '\r') >= 0 {
		pem = bytes.ReplaceAll(pem, []byte("\r\n"), []byte("\n"))
	}
	inner := pem[bytes.IndexByte(pem, '\n')+1:]
	inner = inner[:bytes.LastIndexByte(inner, '\n')+1]
	return report.Fingerprint{Body: colonHash(inner), PEM: colonHash(pem)}
}

func colonHash(b []byte) string {
	sum := sha256.Sum256(b)
	out := make([]byte, 0, 3*sha256.Size)
	for i := range sum {
		out = append(hex.AppendEncode(out, sum[i:i+1]), ':')
	}
	return string(out[:len(out)-1])
}

package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"path/filepath"
	"time"
)

// Authority is a certificate authority. It keeps PEM files in Dir: its own
// certificate as ca.crt, and those that it issues.
type Authority struct {
	Dir string

	lab  *Lab
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Authority returns the root of a new chain of trust. Call it once for a lab.
func (l *Lab) Authority() *Authority {
	l.t.Helper()
	a := &Authority{Dir: filepath.Join(l.Dir, "certificates"), lab: l}
	a.cert, a.key = a.sign("ca", &x509.Certificate{
		NotAfter: time.Now().AddDate(1, 0, 0), IsCA: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return a
}

// Issue writes name.crt and name.key, or replaces them. The certificate holds
// these IP addresses, and serves a server and a client alike.
func (a *Authority) Issue(name string, lifetime time.Duration, addresses ...string) *x509.Certificate {
	a.lab.t.Helper()
	template := &x509.Certificate{
		NotAfter:    time.Now().Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, address := range addresses {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(address))
	}
	cert, _ := a.sign(name, template)
	return cert
}

func (a *Authority) sign(name string, template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey) {
	l := a.lab
	l.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.check(err)
	template.Subject = pkix.Name{CommonName: name}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.BasicConstraintsValid = true
	issuer, issuerKey := a.cert, a.key
	if template.IsCA {
		issuer, issuerKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, &key.PublicKey, issuerKey)
	l.check(err)
	cert, err := x509.ParseCertificate(der)
	l.check(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	l.check(err)
	l.write(filepath.Join(a.Dir, name+".crt"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	l.write(filepath.Join(a.Dir, name+".key"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	return cert, key
}

package engine

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"
)

// TLS returns the settings of one side of a connection under k, with a new certificate.
// Whoever has k can derive the same authority, and nobody else can.
func (k LinkKey) TLS(side x509.ExtKeyUsage) (*tls.Config, error) {
	// Validity is unbounded so that no clock can cut the link.
	from, until := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)
	signer := ed25519.NewKeyFromSeed(k.derive("authority", ed25519.SeedSize))
	// Names are compared as bytes. The underscore makes Go write a UTF8String, as Python does.
	// The leaf is signed by this template, which has no key id that could differ from the other side's.
	issuer := &x509.Certificate{
		Subject: pkix.Name{CommonName: "saltweir_" + k.String()}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, issuer, issuer, signer.Public(), signer)
	if err != nil {
		return nil, err
	}
	authority, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	name := k.String() + ".link.invalid"
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{side},
	}, issuer, public, signer)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(authority)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: name, RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: private}},
	}, nil
}

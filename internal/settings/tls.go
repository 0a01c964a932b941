package settings

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"strings"

	"github.com/saltweir/saltweir/config"
)

// checkTLS lets an expired certificate pass: that would stop every other pool
// too, and a renewed file is picked up without a restart.
func (r *reader) checkTLS(p *config.Pool) error {
	t := p.TLS
	if t == nil || r.peek {
		return nil
	}
	if err := r.checkKeyPair(&t.Cert, &t.Key); err != nil {
		return err
	}
	for _, ca := range []*string{&t.ClientCA, &t.MasterCA} {
		if *ca == "" {
			continue
		}
		if _, err := r.readCertificates(ca); err != nil {
			return err
		}
	}
	if t.ClientCert == "" {
		return nil
	}
	return r.checkKeyPair(&t.ClientCert, &t.ClientKey)
}

func (r *reader) checkKeyPair(cert, key *string) error {
	certPEM, err := r.readCertificates(cert)
	if err != nil {
		return err
	}
	keyPEM, err := r.readPEM(key)
	if err != nil {
		return err
	}
	_, err = tls.X509KeyPair(certPEM, keyPEM)
	switch {
	case err == nil:
		return nil
	case bytes.Contains(keyPEM, []byte("ENCRYPTED")):
		return r.given[key].errorf("%q needs a passphrase; give a copy without one, which openssl pkey can write", *key)
	}
	return r.given[key].errorf("%q does not go with the certificate %q (%s); give that certificate's private key, as PEM",
		*key, *cert, strings.TrimPrefix(err.Error(), "tls: "))
}

func (r *reader) readCertificates(path *string) ([]byte, error) {
	data, err := r.readPEM(path)
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(data) {
		return nil, r.given[path].errorf("%q holds no valid certificate; give a PEM file, with a BEGIN CERTIFICATE line", *path)
	}
	return data, err
}

func (r *reader) readPEM(path *string) ([]byte, error) {
	data, err := readRegular(*path)
	if err != nil {
		return nil, r.given[path].errorf("cannot read %q: %w; check the path, and that saltweir's user may read it", *path, err)
	}
	return data, nil
}

// readRegular refuses a pipe, which may block and cannot be read again on renewal.
func readRegular(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	return readFile(path)
}

// Package certs keeps a pool's TLS settings in step with its certificate files.
package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

const checkEvery = 2 * time.Second

// Store holds the last files that could be used together.
type Store struct {
	settings config.TLS
	current  atomic.Pointer[loaded]
}

type loaded struct {
	files    map[string]string // contents by path
	server   *tls.Config
	client   []tls.Certificate
	masterCA *x509.CertPool
	expiries []report.Certificate
}

// Open reads the files.
func Open(settings config.TLS) (*Store, error) {
	s := &Store{settings: settings}
	return s, s.refresh()
}

// Run picks up renewed files until ctx ends. While they cannot be used, as
// between the writing of a certificate and of its key, the old ones stay, and
// failed is told if that lasts.
func (s *Store) Run(ctx context.Context, failed func(error)) {
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := s.refresh(); err == nil {
			failures = 0
		} else if failures++; failures%30 == 2 {
			failed(err)
		}
	}
}

// Server returns the settings for a minion's connection.
func (s *Store) Server() *tls.Config { return s.current.Load().server }

// Client returns the settings for a connection to a master, whose certificate
// must hold one of names, or the pool's master_name if it has one.
func (s *Store) Client(names ...string) *tls.Config {
	if s.settings.MasterName != "" {
		names = []string{s.settings.MasterName}
	}
	l := s.current.Load()
	return &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: l.client,
		// The stock check takes one name. Minions dial an address, so a master's
		// certificate may well hold only that; verify does the whole check instead.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return verify(state.PeerCertificates, l.masterCA, names) },
	}
}

func verify(chain []*x509.Certificate, roots *x509.CertPool, names []string) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	err := errors.New("there is no name to verify")
	for _, options.DNSName = range names {
		if _, err = chain[0].Verify(options); err == nil {
			break
		}
	}
	return err
}

// Expiries lists, for each file of certificates, when the first of them expires.
func (s *Store) Expiries() []report.Certificate { return slices.Clone(s.current.Load().expiries) }

func (s *Store) refresh() error {
	t := s.settings
	files, changed := map[string]string{}, false
	old := s.current.Load()
	for _, path := range []string{t.Cert, t.Key, t.ClientCA, t.MasterCA, t.ClientCert, t.ClientKey} {
		if path == "" {
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		files[path] = string(content)
		changed = changed || old == nil || old.files[path] != files[path]
	}
	if !changed {
		return nil
	}
	l := &loaded{files: files}
	if err := l.parse(t); err != nil {
		return err
	}
	s.current.Store(l)
	return nil
}

func (l *loaded) parse(t config.TLS) (err error) {
	l.server = &tls.Config{MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if l.server.Certificates, err = l.pair(t.Cert, t.Key); err != nil {
		return err
	}
	if l.masterCA, err = l.pool(t.MasterCA); err != nil {
		return err
	}
	if t.ClientCA != "" {
		l.server.ClientAuth = tls.RequireAndVerifyClientCert
		if l.server.ClientCAs, err = l.pool(t.ClientCA); err != nil {
			return err
		}
	}
	if t.ClientCert != "" {
		l.client, err = l.pair(t.ClientCert, t.ClientKey)
	}
	return err
}

func (l *loaded) pair(cert, key string) ([]tls.Certificate, error) {
	pair, err := tls.X509KeyPair([]byte(l.files[cert]), []byte(l.files[key]))
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", cert, key, err)
	}
	l.noteExpiry(cert)
	return []tls.Certificate{pair}, nil
}

func (l *loaded) pool(path string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(l.files[path])) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", path)
	}
	l.noteExpiry(path)
	return pool, nil
}

func (l *loaded) noteExpiry(path string) {
	if slices.ContainsFunc(l.expiries, func(c report.Certificate) bool { return c.File == path }) {
		return
	}
	expiry := report.Certificate{File: path}
	for block, rest := pem.Decode([]byte(l.files[path])); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && (expiry.NotAfter.IsZero() || c.NotAfter.Before(expiry.NotAfter)) {
			expiry.NotAfter = c.NotAfter
		}
	}
	l.expiries = append(l.expiries, expiry)
}

// ClientSettings returns those of the settings that concern masters.
func (s *Store) ClientSettings() config.TLS {
	t := s.settings
	return config.TLS{MasterCA: t.MasterCA, MasterName: t.MasterName, ClientCert: t.ClientCert, ClientKey: t.ClientKey}
}

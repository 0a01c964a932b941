package settings

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/config"
)

// tlsFolder holds two certificates, a.crt and b.crt, with their keys.
func tlsFolder(t *testing.T) string {
	dir := t.TempDir()
	write := func(name, kind string, der []byte, err error) {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"a", "b"} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			t.Fatal(err)
		}
		der, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key)
		write(name+".crt", "CERTIFICATE", der, err)
		der, err = x509.MarshalPKCS8PrivateKey(key)
		write(name+".key", "PRIVATE KEY", der, err)
	}
	write("locked.key", "ENCRYPTED PRIVATE KEY", []byte("x"), nil)
	return dir
}

// tlsPool puts its first setting on line 5.
func tlsPool(settings string) string {
	return "pools:\n  - transport: tcp\n    masters: salt1\n    tls:\n      " + strings.ReplaceAll(settings, ", ", "\n      ") + "\n"
}

const tlsBase = "cert: a.crt, key: a.key, master_ca: b.crt"

func TestTLSPathsStartFromTheFile(t *testing.T) {
	dir := tlsFolder(t)
	in := func(name string) string { return filepath.Join(dir, name) }
	text := tlsPool(tlsBase + ", master_name: salt, client_cert: b.crt, client_key: " + in("b.key") + ", client_ca: a.crt")
	if err := os.WriteFile(in("saltweir.yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Load(in("saltweir.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	want := config.TLS{Cert: in("a.crt"), Key: in("a.key"), ClientCA: in("a.crt"), MasterCA: in("b.crt"), MasterName: "salt", ClientCert: in("b.crt"), ClientKey: in("b.key"), VouchForAnyMinion: false}
	if got := *c.Pools[0].TLS; got != want {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestTLSChecks(t *testing.T) {
	dir := tlsFolder(t)
	second := func(tls string) string {
		return tlsPool(tlsBase) + "  - {name: b, listen: \"::1\", transport: tcp, masters: salt1, tls: {" + tls + "}}\n"
	}
	const disagree = `8: master salt1:4506 is also in pool "default" (saltweir.yaml:2), ` +
		"with other tls settings towards masters (master_ca, master_name, client_cert, client_key); make the two agree"
	for _, c := range []struct{ config, want string }{
		{tlsPool(tlsBase + ", client_cert: b.crt, client_key: b.key, vouch_for_any_minion: yes"), ""},
		{second("cert: b.crt, key: b.key, master_ca: ./b.crt, client_ca: a.crt"), ""},
		{second("cert: a.crt, key: a.key, master_ca: a.crt"), disagree},
		{second(""), disagree},
		{tlsPool("cert: a.crt"), "5: tls needs both cert and key; give the certificate that minions are shown, and its private key"},
		{tlsPool("cert: a.crt, key: a.key"), "4: tls has no master_ca, so masters cannot be verified; give the certificate of the CA that signed theirs"},
		{tlsPool(tlsBase + ", client_key: b.key"), "8: client_cert and client_key go together; give both or neither"},
		{tlsPool(tlsBase + ", client_cert: b.crt, client_key: b.key"), "8: client_cert without client_ca would take any peer past the masters' certificate check; " +
			"set client_ca, or vouch_for_any_minion: true if that is meant"},
		{tlsPool(tlsBase + ", client_ca:"), "8: client_ca: the value is empty; give one, or leave the setting out"},
		{tlsPool(tlsBase + ", client_ca: none"), `8: client_ca: cannot read "DIR/none": no such file or directory; check the path, and that saltweir's user may read it`},
		{tlsPool("cert: a.crt, key: ., master_ca: b.crt"), `6: key: cannot read "DIR": not a regular file; check the path, and that saltweir's user may read it`},
		{tlsPool("cert: a.key, key: a.crt, master_ca: b.crt"), `5: cert: "DIR/a.key" holds no valid certificate; give a PEM file, with a BEGIN CERTIFICATE line`},
		{tlsPool("cert: a.crt, key: a.key, master_ca: b.key"), `7: master_ca: "DIR/b.key" holds no valid certificate; give a PEM file, with a BEGIN CERTIFICATE line`},
		{tlsPool("cert: a.crt, key: locked.key, master_ca: b.crt"), `6: key: "DIR/locked.key" needs a passphrase; give a copy without one, which openssl pkey can write`},
		{tlsPool(tlsBase + ", client_ca: a.crt, client_cert: b.crt, client_key: a.key"), `10: client_key: "DIR/a.key" does not go with the certificate "DIR/b.crt" ` +
			"(private key does not match public key); give that certificate's private key, as PEM"},
	} {
		_, err := newReader("saltweir.yaml", dir).load([]byte(c.config))
		if c.want != "" {
			wantError(t, err, "saltweir.yaml:"+strings.ReplaceAll(c.want, "DIR", dir))
		} else if err != nil {
			t.Error(err)
		}
	}
}

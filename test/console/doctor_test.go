//go:build integration

package console

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/cli/doctor"
	"github.com/saltweir/saltweir/test/lab"
)

func TestDoctorNamesTheCause(t *testing.T) {
	l := lab.New(t, zeromq3008)
	zeromq, tcp, secure := l.Master("zeromq"), l.Master("tcp"), l.Master("tls")
	ca := l.Authority()
	ca.Issue("all", time.Hour, secure.Addr)
	cert, key, root := filepath.Join(ca.Dir, "all.crt"), filepath.Join(ca.Dir, "all.key"), filepath.Join(ca.Dir, "ca.crt")
	tcp.Settings["transport"], secure.Settings["transport"] = lab.TCP, lab.TCP
	secure.Settings["ssl"] = lab.Settings{"certfile": cert, "keyfile": key, "ca_certs": root, "cert_reqs": "CERT_REQUIRED"}
	secure.Settings["worker_pools_enabled"] = false // with them, 3008.6 answers nothing over TLS
	l.Start(zeromq, tcp, secure)
	l.DNS().Set("salt.test", time.Minute, zeromq.Addr)
	withTLS := fmt.Sprintf("transport: tcp, tls: {cert: %s, key: %s, client_cert: %[1]s, client_key: %[2]s, client_ca: %[3]s, master_ca: %[3]s}", cert, key, root)

	// expect takes a pool's settings. Only a master that stays silent makes doctor wait.
	expect := func(master, settings string, want ...string) {
		t.Helper()
		file, own := filepath.Join(t.TempDir(), "saltweir.yaml"), l.Address()
		text := fmt.Sprintf("{admin: '%s:4580', state_dir: state, dns: {servers: '%s'}, pools: [{listen: %[1]s, masters: [%[3]s], %s}]}",
			own, l.DNS().Address, master, settings)
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		timeout, wantCode := "10s", 2
		if want == nil {
			wantCode = 0
		} else if want[0] == "frozen" {
			timeout = "2s"
		}
		var answer struct{ Checks []doctor.Check }
		code := verb(t, l, idly, &answer, "doctor", "--config", file, "--timeout", timeout)
		var causes []string
		for _, c := range answer.Checks {
			if c.Result == doctor.Failed {
				causes = append(causes, c.Cause)
			}
		}
		if !slices.Equal(causes, want) || code != wantCode {
			t.Errorf("%s with %q: exit %d for %v, want %v: %+v", master, settings, code, causes, want, answer.Checks)
		}
	}
	expect("salt.test", "")
	expect(tcp.Addr, "transport: tcp")
	expect(secure.Addr, withTLS)
	expect("gone.test", "", "unresolved")
	expect(l.Address(), "", "port_closed", "port_closed")
	expect(zeromq.Addr, "transport: tcp", "wrong_transport")
	expect(tcp.Addr, "", "wrong_transport")
	expect(secure.Addr, "transport: tcp", "tls_mismatch")
	zeromq.Freeze()
	tcp.Freeze()
	expect(zeromq.Addr, "", "frozen")
	expect(tcp.Addr, "transport: tcp", "frozen")
}

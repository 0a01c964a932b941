package settings

import (
	"encoding/binary"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/settings/address"
)

func load(text string) (config.Config, error) {
	return newReader("saltweir.yaml", "/etc/saltweir").load([]byte(text))
}

func mustLoad(t *testing.T, text string) config.Config {
	t.Helper()
	c, err := load(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || err.Error() != want {
		t.Errorf("\n got %v\nwant %s", err, want)
	}
}

// wantSame compares settings, wherever they were made.
func wantSame(t *testing.T, got, want config.Config) {
	t.Helper()
	for _, c := range []*config.Config{&got, &want} {
		c.AdminOrigin = ""
		c.Pools = append([]config.Pool(nil), c.Pools...)
		for i := range c.Pools {
			c.Pools[i].Origin = ""
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

type refusal struct{ name, config, message string }

// refusals reads blocks of "=== name", a config, and "--> message".
func refusals(t testing.TB) []refusal {
	data, err := os.ReadFile("testdata/refused.txt")
	if err != nil {
		t.Fatal(err)
	}
	var all []refusal
	for _, block := range strings.Split(string(data), "=== ")[1:] {
		name, rest, _ := strings.Cut(block, "\n")
		config, message, _ := strings.Cut(rest, "--> ")
		all = append(all, refusal{name, config, strings.TrimSpace(message)})
	}
	if len(all) == 0 {
		t.Fatal("no fixtures")
	}
	return all
}

func TestRefused(t *testing.T) {
	for _, r := range refusals(t) {
		t.Run(r.name, func(t *testing.T) {
			_, err := load(r.config)
			wantError(t, err, r.message)
			_, err = load("\ufeff" + strings.ReplaceAll(r.config, "\n", "\r\n"))
			wantError(t, err, r.message)
		})
	}
}

const everything = `admin: "[::1]:9000"
state_dir: state
shutdown_timeout: 3
log: {level: warning, format: JSON}
dns: {servers: [192.0.2.53, "[2001:db8::53]:5353"], min_ttl: 2s, max_ttl: 1d, ipv6: yes}
health: {interval: 0.25, silence: 4s, worker_silence: 1m30s, busy_silence: 4m, rise: 5}
admission: {queue_length: 1_000, queue_size: 1.5GiB, hold: 9s, keep_size: 0, keep_age: 2h}
limits:
  message_size: 100MB
  frames: 3
  nesting: 7
  handshake_time: 11s
  message_time: 12s
  connections: 13
  connections_per_address: 14
  subscriber_queue: 2048
  buffered: 2 GiB
presence: {grace: 16, startup_grace: 31, forget_after: never, max_minions: 17}
journal: {max_events: 18, max_age: 2d}
readiness: {enabled: no, rate: 19, interval: 20m}
pools:
  - name: shards
    masters:
      - salt1.example.org
      - 192.0.2.12:5506
      - 2001:db8::1
      - [2001:db8::2]
      - "[2001:db8::3]:5506"
      - _salt._tcp.example.org
      - {address: salt2, ret_port: 6506, publish_port: 6505, weight: 3}
    listen: localhost
    publish_port: 4605
    ret_port: 4606
    policy: spread
    place_by: id
    max_in_flight: 16
    allow_commands: [publish, anything_else]
    allow_networks: [10.1.2.3/8, 192.0.2.7, "::ffff:198.51.100.0/120"]
    proxy_protocol_from: 2001:db8::/32
  - {listen: "::", transport: tcp, failback_after: 7d, subscriber_ids: off, restart_replay: 0s, port_offset: 10000, masters: salt3}
`

func TestEveryKeyReachesItsField(t *testing.T) {
	prefix := netip.MustParsePrefix
	want := config.Config{
		Admin: "[::1]:9000", AdminOrigin: "saltweir.yaml:1", StateDir: "/etc/saltweir/state", ShutdownTimeout: 3 * time.Second,
		Log:       config.Log{Level: slog.LevelWarn, Format: "json"},
		DNS:       config.DNS{Servers: []string{"192.0.2.53:53", "[2001:db8::53]:5353"}, MinTTL: 2 * time.Second, MaxTTL: 24 * time.Hour, IPv6: true},
		Health:    config.Health{Interval: 250 * time.Millisecond, Silence: 4 * time.Second, WorkerSilence: 90 * time.Second, BusySilence: 4 * time.Minute, Rise: 5},
		Admission: config.Admission{QueueLength: 1000, QueueSize: 3 << 29, Hold: 9 * time.Second, KeepSize: 0, KeepAge: 2 * time.Hour},
		Limits: config.Limits{MessageSize: 100e6, Frames: 3, Nesting: 7,
			HandshakeTime: 11 * time.Second, MessageTime: 12 * time.Second, Connections: 13, ConnectionsPerAddress: 14, SubscriberQueue: 2048, Buffered: 2 << 30},
		Presence:  config.Presence{Grace: 16 * time.Second, StartupGrace: 31 * time.Second, MaxMinions: 17},
		Journal:   config.Journal{MaxEvents: 18, MaxAge: 48 * time.Hour},
		Readiness: config.Readiness{Rate: 19, Interval: 20 * time.Minute},
		Alerts:    config.Default().Alerts,
		Pools: []config.Pool{{
			Name: "shards", Origin: "saltweir.yaml:31", Listen: address.Loopback4, PublishPort: 4605, RetPort: 4606,
			Transport: config.ZeroMQ, Policy: config.Spread, PlaceBy: config.ByID, MaxInFlight: 16, SubscriberIDs: true, RestartReplay: 30 * time.Second,
			AllowCommands: []string{"publish", "anything_else"},
			AllowNetworks: []netip.Prefix{prefix("10.0.0.0/8"), prefix("192.0.2.7/32"), prefix("198.51.100.0/24")},
			ProxyProtocol: []netip.Prefix{prefix("2001:db8::/32")},
			Masters: []config.Master{
				{Host: "salt1.example.org", RetPort: 4606, PublishPort: 4605, Weight: 1},
				{Host: "192.0.2.12", RetPort: 5506, PublishPort: 4605, Weight: 1},
				{Host: "2001:db8::1", RetPort: 4606, PublishPort: 4605, Weight: 1},
				{Host: "2001:db8::2", RetPort: 4606, PublishPort: 4605, Weight: 1},
				{Host: "2001:db8::3", RetPort: 5506, PublishPort: 4605, Weight: 1},
				{Host: "_salt._tcp.example.org", RetPort: 4606, PublishPort: 4605, Weight: 1},
				{Host: "salt2", RetPort: 6506, PublishPort: 6505, Weight: 3},
			},
		}, {
			Name: "default", Origin: "saltweir.yaml:40", Listen: netip.IPv6Unspecified(), PublishPort: 4505, RetPort: 4506, PortOffset: 10000,
			Transport: config.TCP, Policy: config.Failover, PlaceBy: config.ByAddress, FailbackAfter: 7 * day,
			Masters: []config.Master{{Host: "salt3", RetPort: 4506, PublishPort: 4505, Weight: 1}},
		}},
	}
	if got := mustLoad(t, everything); !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestSpellingsReadAsClean(t *testing.T) {
	const clean = "pools:\n  - name: café\n    ret_port: 4606\n    subscriber_ids: false\n    masters: [salt1]\n"
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"BOM":                  "\ufeff" + clean,
		"UTF-16LE with CRLF":   inUTF16(binary.LittleEndian, "\ufeff"+with("\n", "\r\n")),
		"UTF-16BE":             inUTF16(binary.BigEndian, "\ufeff"+clean),
		"CR":                   with("\n", "\r"),
		"no last newline":      strings.TrimSpace(clean),
		"quotes":               with("4606", `"4606"`, "false", "'false'"),
		"capital units":        "presence: {startup_grace: 30S, forget_after: 30D}\nhealth: {interval: 500MS}\nreadiness: {interval: 1H}\n" + clean,
		"leading zero":         with("4606", "04606"),
		"no":                   with("false", "No"),
		"scalar for a list":    with("[salt1]", "salt1"),
		"map for a list":       with("- ", "  ", "[salt1]", "{address: salt1}"),
		"empty sections":       "log:\ndns: {}\nlimits: ~\n" + clean + "    tls:\n    allow_networks:\n    allow_commands: []\n",
		"defaults spelled out": clean + "    failback_after: never\n    max_in_flight: auto\n",
		"document marks":       "---\n" + clean + "...\n---\n",
		"idle tabs":            with("\n", "\t\n\t\n\t# note\n"),
		"no-break spaces":      with("  ", "\u00a0 "),
		"Latin-1 comment":      "# caf\xe9\n" + clean,
		"JSON with tabs":       "{\n\t\"pools\": [{\"name\": \"café\", \"ret_port\": 4606,\n\t\"subscriber_ids\": false, \"masters\": [\"salt1\"]}]\n}",
		"merge of itself":      with("- name", "- &p\n    <<: *p\n    name"),
	} {
		t.Run(name, func(t *testing.T) { wantSame(t, mustLoad(t, text), mustLoad(t, clean)) })
	}
}

func TestWrongEncoding(t *testing.T) {
	_, err := load("state_dir: /caf\xe9\n")
	wantError(t, err, "saltweir.yaml:1: state_dir: the value is not valid UTF-8; save the file as UTF-8")
	_, err = load(inUTF16(binary.LittleEndian, "pools:\n"))
	wantError(t, err, "saltweir.yaml:1: this is not UTF-8 text; save the file as UTF-8")
}

func TestOwnKeysBeatMergedOnesAndEarlierBeatLater(t *testing.T) {
	got := mustLoad(t, `pools:
  - &a {name: a, listen: 127.0.0.1, policy: lane, masters: [&one salt1, &two salt2]}
  - <<: [{max_in_flight: 9, policy: spread}, *a]
    name: b
    listen: 127.0.0.2
    masters: [*two, *one]
  - {name: c, listen: 127.0.0.3, <<: *a}
`)
	wantSame(t, got, mustLoad(t, `pools:
  - {name: a, listen: 127.0.0.1, policy: lane, masters: [salt1, salt2]}
  - {name: b, listen: 127.0.0.2, policy: spread, max_in_flight: 9, masters: [salt2, salt1]}
  - {name: c, listen: 127.0.0.3, policy: lane, masters: [salt1, salt2]}
`))
}

func TestNearMissesAreAccepted(t *testing.T) {
	for name, text := range map[string]string{
		"master on another loopback address": "pools: {listen: 127.0.0.1, masters: 127.0.0.2}",
		"master on other ports":              "pools: {masters: {address: localhost, ret_port: 5506, publish_port: 5505}}",
		"IPv6 beside the IPv4 wildcard":      `pools: [{name: a, masters: m}, {name: b, listen: "::1", masters: m}]`,
		"admin on the port, elsewhere":       "admin: 127.0.0.2:4506\npools: {listen: 127.0.0.1, masters: m}",
		"admin on any free port":             "admin: 127.0.0.1:0\npools: {masters: m}",
		"two masters on one host":            "pools: {masters: [m, {address: m, ret_port: 5506, publish_port: 5505}]}",
		"bounds met exactly": "health: {interval: 1s}\nlimits: {message_size: 512MiB, frames: 2, nesting: 4}\n" +
			"dns: {min_ttl: 30}\npools: {masters: m}",
	} {
		t.Run(name, func(t *testing.T) { mustLoad(t, text) })
	}
}

func TestFailbackAfter(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"never": 0, "0s": 1, "0": 1, "90": 90 * time.Second, "500ms": 500 * time.Millisecond,
		"5 m": 5 * time.Minute, "1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour,
	} {
		if got := mustLoad(t, "pools: {masters: m, failback_after: "+text+"}").Pools[0].FailbackAfter; got != want {
			t.Errorf("%s is %v, want %v", text, got, want)
		}
	}
	for _, text := range []string{"d", ".", "5M", "1,5s", "1h30", "1e3", "NaN", "5 minutes", "1 2s"} {
		if got, err := parseFailback(text); err == nil {
			t.Errorf("%s is taken for %v", text, got)
		}
	}
}

func TestUnreadableFile(t *testing.T) {
	dir := t.TempDir()
	huge := filepath.Join(dir, "huge")
	if err := os.WriteFile(huge, make([]byte, maxFileSize+1), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, cause := range map[string]string{
		filepath.Join(dir, "none"): "no such file or directory", dir: "is a directory", huge: "it is larger than 4MiB",
	} {
		_, err := Load(path)
		wantError(t, err, path+": cannot read the config file: "+cause+"; check its path and permissions")
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(everything)
	for _, r := range refusals(f) {
		f.Add(r.config)
	}
	oneLine := regexp.MustCompile(`^saltweir\.yaml(:\d+)?: .+; .+$`)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := load(text)
		if err != nil {
			if !oneLine.MatchString(err.Error()) {
				t.Fatalf("not one line with a place, a cause and a remedy: %q", err)
			}
			return
		}
		if len(c.Pools) == 0 || c.Health.Interval <= 0 || c.Limits.Buffered/2 < c.Limits.MessageSize {
			t.Fatalf("accepted %+v", c)
		}
		for _, p := range c.Pools {
			if !p.Listen.IsValid() || len(p.Masters) == 0 || p.FailbackAfter < 0 {
				t.Fatalf("accepted %+v", p)
			}
			for _, m := range p.Masters {
				if m.Host == "" || m.RetPort == 0 || m.PublishPort == 0 || m.Weight < 1 {
					t.Fatalf("accepted %+v", m)
				}
			}
		}
	})
}

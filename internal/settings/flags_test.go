package settings

import (
	"reflect"
	"testing"
)

func TestFlagsEqualTheFile(t *testing.T) {
	for text, flags := range map[string]Flags{
		"pools: {masters: salt1}": {Masters: []string{"salt1"}},
		`{admin: ":9000", state_dir: /state, dns: {servers: [127.0.0.1, 127.0.0.2:5353]}, log: {level: debug, format: json},
		  pools: {listen: "::1", transport: tcp, masters: ["null", "[2001:db8::1]:5506"]}}`: {
			Listen: "[::1]", Masters: []string{"null", "[2001:db8::1]:5506"}, Transport: "tcp", Admin: ":9000", StateDir: "/state",
			DNSServers: []string{"127.0.0.1", "127.0.0.2:5353"}, LogLevel: "debug", LogFormat: "json",
		},
	} {
		got, err := FromFlags(flags)
		if err != nil {
			t.Fatal(err)
		}
		wantSame(t, got, mustLoad(t, text))
		if got.AdminOrigin != "--admin" || got.Pools[0].Origin != "--listen" {
			t.Errorf("origins are %q and %q", got.AdminOrigin, got.Pools[0].Origin)
		}
	}
}

func TestRefusedFlags(t *testing.T) {
	m := []string{"salt1"}
	for want, flags := range map[string]Flags{
		"--master: no master is given; pass --master ADDR once for each, or --config FILE":                                          {},
		"--master: the value is empty; give one, or leave the setting out":                                                          {Masters: []string{"salt1", ""}},
		`--master: master salt1:4506 is listed twice in pool "default"; remove one of the two`:                                      {Masters: []string{"salt1", "salt1"}},
		`--transport: "udp" is not known; use zeromq, tcp or ws`:                                                                    {Masters: m, Transport: "udp"},
		`--log-format: "xml" is not known; use text or json`:                                                                        {Masters: m, LogFormat: "xml"},
		`--dns-server: "ns1" is not IP or IP:PORT; give the DNS server's address, like 192.0.2.53`:                                  {Masters: m, DNSServers: []string{"ns1"}},
		`--listen: "*" is not an IP address to listen on; give one of this host's, or 0.0.0.0 or "::" for all`:                      {Masters: m, Listen: "*"},
		`--admin: admin cannot listen on :4505, because pool "default" (--listen) listens on 0.0.0.0:4505; give admin another port`: {Masters: m, Admin: ":4505"},
		`--master: master 127.0.0.1:4506 is saltweir itself, since pool "default" listens on 127.0.0.1:4506; ` +
			"name the real master, or listen on an address that it does not use": {Masters: []string{"127.0.0.1"}, Listen: "localhost"},
	} {
		_, err := FromFlags(flags)
		wantError(t, err, want)
	}
}

const overridden = "admin: 127.0.0.1:1\nlog: {format: json}\ndns: {servers: [127.0.0.1, 127.0.0.2]}\npools: {masters: salt1}\n"

func TestOverride(t *testing.T) {
	c := mustLoad(t, overridden)
	if err := Override(&c, Flags{}); err != nil || !reflect.DeepEqual(c, mustLoad(t, overridden)) {
		t.Errorf("no flags gave %+v, %v", c, err)
	}
	if err := Override(&c, Flags{Admin: "127.0.0.1:2", StateDir: "/state", DNSServers: []string{"127.0.0.3"}, LogLevel: "error"}); err != nil {
		t.Fatal(err)
	}
	wantSame(t, c, mustLoad(t, "admin: 127.0.0.1:2\nstate_dir: /state\nlog: {format: json, level: error}\n"+
		"dns: {servers: 127.0.0.3}\npools: {masters: salt1}\n"))
	if c.AdminOrigin != "--admin" {
		t.Errorf("AdminOrigin is %q", c.AdminOrigin)
	}
}

func TestRefusedOverrideChangesNothing(t *testing.T) {
	for want, flags := range map[string]Flags{
		"--listen: cannot be used with --config; set listen in the file's pool instead":                                                    {Listen: "::"},
		"--master: cannot be used with --config; set masters in the file's pool instead":                                                   {Masters: []string{"salt2"}},
		"--transport: cannot be used with --config; set transport in the file's pool instead":                                              {Transport: "tcp"},
		`--log-level: "loud" is not known; use debug, info, warn or error`:                                                                 {DNSServers: []string{"127.0.0.3"}, LogLevel: "loud"},
		`--admin: admin cannot listen on :4506, because pool "default" (saltweir.yaml:4) listens on 0.0.0.0:4506; give admin another port`: {Admin: ":4506"},
	} {
		c := mustLoad(t, overridden)
		wantError(t, Override(&c, flags), want)
		if !reflect.DeepEqual(c, mustLoad(t, overridden)) {
			t.Errorf("%+v left %+v", flags, c)
		}
	}
}

func TestAdminWebConfigByFlag(t *testing.T) {
	c, err := FromFlags(Flags{Masters: []string{"192.0.2.12"}, AdminWebConfig: "/etc/saltweir/web.yaml"})
	if err != nil || c.AdminWebConfig != "/etc/saltweir/web.yaml" {
		t.Errorf("got %q, %v", c.AdminWebConfig, err)
	}
}

package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/saltweir/saltweir/report"
)

func checkPorts(opts Options) []Check {
	var checks []Check
	for _, pool := range opts.Config.Pools {
		publish, ret := pool.ListenPorts()
		for _, port := range []uint16{publish, ret} {
			address := netip.AddrPortFrom(pool.Listen, port)
			if opts.Running != nil && slices.ContainsFunc(opts.Running.Pools, func(p report.PoolStatus) bool {
				return p.Listen == pool.Listen.String() && (p.PublishPort+p.PortOffset == int(port) || p.RetPort+p.PortOffset == int(port))
			}) {
				checks = append(checks, trial{"listen", address.String()}.ok("the running saltweir has it"))
			} else {
				checks = append(checks, checkFree(address, "the pool's listen address or ports"))
			}
		}
	}
	if address, err := netip.ParseAddrPort(opts.Config.Admin); err == nil && opts.Running == nil {
		checks = append(checks, checkFree(address, "admin"))
	}
	return checks
}

func checkFree(address netip.AddrPort, setting string) Check {
	t := trial{"listen", address.String()}
	switch err := bind(address); {
	case err == nil:
		return t.ok("is free")
	case errors.Is(err, syscall.EADDRINUSE):
		return t.fail("port_in_use", "another process listens there",
			fmt.Sprintf("`ss -ltnp` names it. If it is saltweir, give doctor its --state-dir; otherwise stop it, or change %s.", setting))
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return t.fail("cannot_listen", "this host does not have that address", fmt.Sprintf("Change %s.", setting))
	default:
		return t.fail("cannot_listen", "cannot be listened on: "+err.Error(), "A port below 1024 needs CAP_NET_BIND_SERVICE.")
	}
}

// bind does not go on to listen: a tcp minion that is let in and then dropped may hang.
func bind(address netip.AddrPort) error {
	family, ip := syscall.AF_INET6, address.Addr()
	var name syscall.Sockaddr = &syscall.SockaddrInet6{Addr: ip.As16(), Port: int(address.Port())}
	if ip.Is4() {
		family, name = syscall.AF_INET, &syscall.SockaddrInet4{Addr: ip.As4(), Port: int(address.Port())}
	}
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return syscall.Bind(fd, name)
}

const (
	descriptorsPerMinion = 3 // its two connections, and one for a job
	fewDescriptors       = 8192
)

func checkDescriptors(running *report.Status) Check {
	const remedy = "Raise the descriptor limit: LimitNOFILE under systemd, `ulimit -Hn` in a shell."
	if running != nil {
		t := trial{"descriptors", "saltweir"}
		message := fmt.Sprintf("%d connections are open, of %d: room for about %d minions in all",
			running.Connections, running.ConnectionLimit, running.ConnectionLimit/descriptorsPerMinion)
		if running.Connections*5 >= running.ConnectionLimit*4 {
			return t.fail("descriptors_low", message, remedy+" Or raise limits.connections, if that is the lower.")
		}
		return t.ok("%s", message)
	}
	t := trial{"descriptors", "this shell"}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return t.warn("descriptors_low", "the limit cannot be read: "+err.Error(), remedy)
	}
	message := fmt.Sprintf("the limit is %d: room for about %d minions", limit.Cur, limit.Cur/descriptorsPerMinion)
	if limit.Cur < fewDescriptors {
		return t.warn("descriptors_low", message, remedy)
	}
	return t.ok("%s", message)
}

func checkCollector(ctx context.Context, opts Options) Check {
	name, err := opts.Collector(ctx)
	switch t := (trial{"collector", name}); {
	case err != nil && name == "":
		return trial{"collector", "this shell"}.fail("collector_settings", err.Error(), "Mend or unset that variable. `saltweir check` lists every bad one.")
	case name == "":
		return trial{"collector", "this shell"}.ok("no OTEL_EXPORTER_OTLP_ENDPOINT is set, so there is none to test")
	case err != nil:
		return t.fail("collector_failed", "it takes no spans: "+err.Error(),
			"Check that the collector is up, and that OTEL_EXPORTER_OTLP_PROTOCOL fits its port: grpc is usually on 4317, http/protobuf on 4318.")
	default:
		return t.ok("it takes spans")
	}
}

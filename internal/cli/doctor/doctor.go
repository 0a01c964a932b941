// Package doctor tests what saltweir depends on, from outside the proxy, and
// names the cause and the remedy of each failure.
package doctor

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/discovery"
	"github.com/saltweir/saltweir/report"
)

// Check is the result of one test. Its JSON form is a promise; the wording of
// its sentences is not.
type Check struct {
	Test    string `json:"test"`
	Subject string `json:"subject"`
	Result  Result `json:"result"`
	Cause   string `json:"cause,omitempty"` // a code, unless the result is OK
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
	Speaks  string `json:"-"` // the transport of a master that has another than its pool, if that is known
}

// Result grades a Check.
type Result string

// The results.
const (
	OK      Result = "ok"
	Warning Result = "warning"
	Failed  Result = "failed"
)

// trial is a Check that has no result yet.
type trial struct{ test, subject string }

func (t trial) ok(format string, args ...any) Check {
	return Check{Test: t.test, Subject: t.subject, Result: OK, Message: fmt.Sprintf(format, args...)}
}

func (t trial) warn(cause, message, remedy string) Check {
	return Check{Test: t.test, Subject: t.subject, Result: Warning, Cause: cause, Message: message, Remedy: remedy}
}

func (t trial) fail(cause, message, remedy string) Check {
	return Check{Test: t.test, Subject: t.subject, Result: Failed, Cause: cause, Message: message, Remedy: remedy}
}

// Options say what to test.
type Options struct {
	Config        config.Config  // with no pool, only MasterConfigs are tested
	Running       *report.Status // of the saltweir that has this config's state folder, if one runs
	MasterConfigs []string       // paths
	Timeout       time.Duration  // of each step
	// Collector tries an export of spans. Its name is empty if none is configured.
	Collector func(context.Context) (name string, err error)
}

// examined is what some tests found, with the seals of the masters that answered.
type examined struct {
	checks []Check
	seals  []seal
}

func joined(parts ...examined) (all examined) {
	for _, part := range parts {
		all = examined{append(all.checks, part.checks...), append(all.seals, part.seals...)}
	}
	return all
}

// Run does all tests, side by side, and returns their results in a fixed order.
func Run(ctx context.Context, opts Options) []Check {
	var tests []func() []Check
	entries := map[config.Master]func() examined{} // pools may share one
	for _, pool := range opts.Config.Pools {
		var own []func() examined
		for _, master := range pool.Masters {
			if entries[master] == nil {
				entry := sync.OnceValue(func() examined { return checkEntry(ctx, opts, pool, master) })
				entries[master], tests = entry, append(tests, func() []Check { return entry().checks })
			}
			own = append(own, entries[master])
		}
		tests = append(tests, func() []Check { return checkKeys(opts, pool, joined(together(own)...).seals) })
	}
	if len(opts.Config.Pools) > 0 {
		tests = append(tests, func() []Check {
			return append(checkPorts(opts), checkDescriptors(opts.Running), checkCollector(ctx, opts))
		})
	}
	for _, path := range opts.MasterConfigs {
		tests = append(tests, func() []Check { return checkMasterConfig(path, opts.Config.Pools) })
	}
	return slices.Concat(together(tests)...)
}

func together[T any](tasks []func() T) []T {
	results := make([]T, len(tasks))
	var running sync.WaitGroup
	for i, task := range tasks {
		running.Go(func() { results[i] = task() })
	}
	running.Wait()
	return results
}

// checkEntry tests one line of a pool's masters: its name, then each address.
func checkEntry(ctx context.Context, opts Options, pool config.Pool, entry config.Master) examined {
	var checks []Check
	answer := resolve(ctx, opts.Config.DNS, entry.Host)
	dns := trial{"dns", entry.Host}
	if answer.Err != nil {
		return examined{checks: []Check{dns.fail("unresolved", "the name does not resolve: "+answer.Err.Error(),
			"Check its spelling and its record, and the servers in dns.servers or resolv.conf.")}}
	}
	if _, err := netip.ParseAddr(entry.Host); err != nil {
		checks = append(checks, dns.ok("resolves to %d address(es) in %s", len(answer.Addresses), brief(answer.Duration)))
	}
	var masters []func() examined
	for _, address := range answer.Addresses {
		if address.Port() == 0 {
			address = netip.AddrPortFrom(address.Addr(), entry.RetPort)
		}
		if slices.ContainsFunc(opts.Config.Pools, func(p config.Pool) bool { return p.IsSelf(address) }) {
			checks = append(checks, dns.fail("resolves_to_self", fmt.Sprintf("it resolves to %s, which is saltweir itself", address),
				"Give the masters a name of their own."))
			continue
		}
		m := master{
			pool: pool, host: entry.Host, timeout: opts.Timeout,
			request: address, publish: netip.AddrPortFrom(address.Addr(), entry.PublishPort),
		}
		masters = append(masters, func() examined { return m.check(ctx) }, func() examined { return examined{checks: m.checkLink(ctx)} })
	}
	return joined(examined{checks: checks}, joined(together(masters)...))
}

// resolve looks a name up once, just as the proxy would.
func resolve(ctx context.Context, dns config.DNS, name string) discovery.Answer {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	answer := discovery.Answer{Err: context.Canceled}
	discovery.New(discovery.Config{Servers: dns.Servers, IPv6: dns.IPv6}).Watch(ctx, name, nil, nil, func(a discovery.Answer) {
		answer = a
		stop()
	})
	return answer
}

func brief(d time.Duration) time.Duration { return d.Round(100 * time.Microsecond) }

package proxy_test

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy"
	"github.com/saltweir/saltweir/report"
)

// This runs a proxy until its first verdict on a master, which here is not running.
func Example() {
	pool := config.DefaultPool()
	pool.Listen = netip.MustParseAddr("127.45.0.1")
	pool.PublishPort, pool.RetPort = 24505, 24506
	pool.Masters = []config.Master{{Host: "127.45.0.2"}}
	cfg := config.Default()
	cfg.Pools = []config.Pool{pool}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	p, err := proxy.New(cfg, proxy.Options{Report: func(event report.Event) {
		if health, ok := event.(*report.Health); ok {
			fmt.Println("master", health.Master, "is", health.State)
			stop()
		}
	}})
	if err == nil {
		err = p.Run(ctx)
	}
	if err != nil {
		fmt.Println(err)
	}
	// Output: master 127.45.0.2:24506 is down
}

func ExampleNew_badSettings() {
	cfg := config.Default()
	cfg.Pools = []config.Pool{config.DefaultPool()}
	_, err := proxy.New(cfg, proxy.Options{})
	fmt.Println(err)
	// Output: pools.0.masters: pool "default" has no master; list at least one, as in masters: [salt1.example.org]
}

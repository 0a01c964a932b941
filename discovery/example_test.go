package discovery_test

import (
	"context"
	"fmt"

	"github.com/saltweir/saltweir/discovery"
)

// The hosts file answers for this name, so the server is never asked.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	resolver := discovery.New(discovery.Config{Servers: []string{"127.0.0.1:53"}})
	resolver.Watch(ctx, "localhost", nil, nil, func(answer discovery.Answer) {
		for _, address := range answer.Addresses {
			fmt.Println(address.Addr())
		}
		stop()
	})
	// Output: 127.0.0.1
}

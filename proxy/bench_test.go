package proxy

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/saltweir/saltweir/config"
)

// BenchmarkRequests has 500 minions keep one master busy. Run it with -mutexprofile to see where requests wait for each other.
func BenchmarkRequests(b *testing.B) {
	r := rigFor(b, config.ZeroMQ)
	m := r.master()
	r.pool(m)
	r.start()
	var worker, minions sync.WaitGroup
	done, reply := make(chan struct{}), ciphertext("")
	worker.Go(func() {
		for {
			select {
			case got := <-m.requests:
				got.reply(reply)
			case <-done:
				return
			}
		}
	})
	var peers []peer
	for range 500 {
		peers = append(peers, r.requester(origin{source: newAddress()}))
	}
	var sent atomic.Int64
	b.ResetTimer()
	for i, p := range peers {
		minions.Go(func() {
			for request := encrypted(fmt.Sprint("web", i), strings.Repeat("x", 1000)); sent.Add(1) <= int64(b.N); {
				if _, _, err := p.ask(request).read(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	minions.Wait()
	close(done)
	worker.Wait()
}

package demo

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
)

func loopback(port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
}

// FreePorts returns the first of n free ports in a row, at most ten. They lie
// below the range that systems give to outgoing connections, one of which could
// otherwise take a killed master's port.
func FreePorts(n uint16) (first uint16, err error) {
	for range 100 {
		first = 20000 + 10*rand.N[uint16](1000)
		if err = canListen(first, n); err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("found no free ports on 127.0.0.1: %w", err)
}

func canListen(first, n uint16) error {
	for i := range n {
		listener, err := net.Listen("tcp", loopback(first+i).String())
		if err != nil {
			return err
		}
		listener.Close()
	}
	return nil
}

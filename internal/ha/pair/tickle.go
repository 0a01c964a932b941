package pair

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// A bare ACK would not do. Connection tracking on a minion drops it as invalid,
// and on this host it leaves an entry that keeps the minion from using that port again.
const synAck = 0x12

// tickle sends each peer a TCP segment with a wrong sequence number. The peer
// answers with an ACK that has the right one. This host has no such connection,
// so its kernel answers that with a reset which the peer accepts. A connection
// that is alive takes no harm.
func tickle(from netip.Addr, connections []connection) error {
	// A new socket each time, since packets for hosts that are down stay charged to it until ARP gives up.
	socket, err := rawSocket(from)
	if err != nil {
		return err
	}
	defer socket.Close()
	_ = socket.SetWriteDeadline(time.Now().Add(time.Second))
	for _, c := range connections {
		if _, failure := socket.WriteToIP(segment(c), &net.IPAddr{IP: c.peer.Addr().AsSlice()}); failure != nil {
			err = failure // one peer with no route must not keep the rest deaf
		}
	}
	return err
}

// rawSocket leaves the IP header to the kernel, which puts from in it.
func rawSocket(from netip.Addr) (*net.IPConn, error) {
	network := "ip6:6"
	if from.Is4() {
		network = "ip4:6"
	}
	socket, err := net.ListenIP(network, &net.IPAddr{IP: from.AsSlice()})
	if errors.Is(err, fs.ErrPermission) {
		return nil, errors.New("no permission to open a raw socket; run this by saltweir-pair.service, which grants CAP_NET_RAW")
	}
	return socket, err
}

// segment returns a TCP header whose sequence numbers are 0.
func segment(c connection) []byte {
	const size, window = 20, 1024
	header := make([]byte, size)
	binary.BigEndian.PutUint16(header[0:], c.local.Port())
	binary.BigEndian.PutUint16(header[2:], c.peer.Port())
	header[12], header[13] = size/4<<4, synAck
	binary.BigEndian.PutUint16(header[14:], window)

	// The pseudo-headers of IPv4 and IPv6 differ only in order and in zeros, which do not change the sum.
	sum := uint32(syscall.IPPROTO_TCP + size)
	for word := range slices.Chunk(slices.Concat(c.local.Addr().AsSlice(), c.peer.Addr().AsSlice(), header), 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	binary.BigEndian.PutUint16(header[16:], ^uint16(sum))
	return header
}

// heldAmong returns those of addresses that are on an interface of this host.
// That one can be bound says nothing, under ip_nonlocal_bind.
func heldAmong(addresses []netip.Addr) ([]netip.Addr, error) {
	all, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("cannot read this host's addresses: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool {
		return !slices.ContainsFunc(all, func(own net.Addr) bool {
			network, ok := own.(*net.IPNet)
			return ok && network.IP.Equal(address.AsSlice())
		})
	}), nil
}

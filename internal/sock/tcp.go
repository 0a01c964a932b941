package sock

import (
	"crypto/tls"
	"net"
	"time"
)

// KeepAlive notices within 40 s that the path of an idle connection is dead,
// and keeps NAT and firewall entries from expiring.
var KeepAlive = net.KeepAliveConfig{Enable: true, Idle: 20 * time.Second, Interval: 5 * time.Second, Count: 4}

// GiveUpAfter ends the connection when sent bytes stay unacknowledged for
// limit. Keepalive does not apply then, and the system's default is 15 minutes.
func (c *Conn) GiveUpAfter(limit time.Duration) {
	if conn := c.tcp(); conn != nil {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { setUserTimeout(int(fd), limit) })
		}
	}
}

// DiscardOnClose makes the system drop unsent bytes when the connection ends,
// where it would go on sending them to a peer that comes back.
func (c *Conn) DiscardOnClose() {
	if conn := c.tcp(); conn != nil {
		_ = conn.SetLinger(0)
	}
}

// SetKeepAlive replaces the connection's keepalive settings.
func (c *Conn) SetKeepAlive(config net.KeepAliveConfig) {
	if conn := c.tcp(); conn != nil {
		_ = conn.SetKeepAliveConfig(config)
	}
}

func (c *Conn) tcp() *net.TCPConn {
	conn := c.conn
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	plain, _ := conn.(*net.TCPConn)
	return plain
}

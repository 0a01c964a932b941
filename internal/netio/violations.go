package netio

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/saltweir/saltweir/report"
)

// Foreign explains a stream that cannot be the expected transport's, from its
// first byte.
func Foreign(first byte, expected string) error {
	const remedy = "; set the same transport on minions, masters and the pool"
	cause, speaks := report.CauseTransport, ""
	switch first {
	case 0xff:
		speaks = "Salt's zeromq transport, but this pool's is " + expected + remedy
	case 0x82:
		speaks = "Salt's tcp transport, but this pool's is " + expected + remedy
	case 0x15, 0x16:
		cause, speaks = report.CauseTLS, "TLS, but this pool does not; it needs a tls section, on transport tcp or ws"
	case 'G', 'H':
		speaks = "Salt's ws transport, but this pool's is " + expected + remedy + " (or it speaks other HTTP)"
		if expected == "ws" {
			cause, speaks = report.CauseMalformed, "HTTP, but not a WebSocket's handshake"
		}
	case 'P', '\r':
		cause, speaks = report.CauseMalformed, "HTTP or the PROXY protocol; for the latter, list its network in proxy_protocol_from"
	default:
		cause, speaks = report.CauseMalformed, fmt.Sprintf("something other than Salt's %s transport (first byte %#02x)", expected, first)
	}
	return &report.Violation{Cause: cause, Detail: "the peer speaks " + speaks}
}

// Malformed is the violation of a peer that broke the protocol.
func Malformed(format string, args ...any) error {
	return &report.Violation{Cause: report.CauseMalformed, Detail: fmt.Sprintf(format, args...)}
}

// Size writes a number of bytes for people.
func Size(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// TooLarge is the violation of a message longer than limit.
func TooLarge(limit int64) error {
	return &report.Violation{Cause: report.CauseMessageSize, Detail: fmt.Sprintf(
		"a message is larger than the %s allowed here; for requests, replies and publishes that is limits.message_size", Size(limit))}
}

// Behind is the violation of a peer with more than limit bytes waiting for it.
func Behind(limit int64) error {
	return &report.Violation{Cause: report.CauseSubscriberQueue, Detail: fmt.Sprintf(
		"more than %s wait for the peer to read them (limits.subscriber_queue)", Size(limit))}
}

// SlowHandshake is the violation of a handshake that took longer than limit.
func SlowHandshake(limit time.Duration) error {
	return &report.Violation{Cause: report.CauseHandshakeTime, Detail: fmt.Sprintf(
		"the handshake was not finished within %s (limits.handshake_time)", limit)}
}

func slowMessage(verb string, limit time.Duration) error {
	return &report.Violation{Cause: report.CauseMessageTime, Detail: fmt.Sprintf(
		"the peer %s only part of a message within %s (limits.message_time)", verb, limit)}
}

package standin

import (
	"context"
	"strings"
	"time"

	"github.com/saltweir/saltweir/internal/config"
	"github.com/saltweir/saltweir/internal/envelope"
	"github.com/saltweir/saltweir/internal/sock"
)

// serveSubscriber takes any message for a subscription on zeromq. On tcp it
// must be an id under the current key. Either way, all publishes follow.
func (m *Master) serveSubscriber(_ context.Context, c *sock.Conn) {
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.subscribers, c)
	}()
	if m.wire.greet(c, true) != nil {
		return
	}
	for {
		_, body, err := m.wire.read(c)
		if err != nil {
			return
		}
		if m.config.Transport == config.TCP {
			if _, err := m.shared.Load().Open(envelope.Parse(body).Get("load").Content(), ""); err != nil {
				continue
			}
		}
		m.mu.Lock()
		m.subscribers[c] = struct{}{}
		m.mu.Unlock()
	}
}

// Subscribers returns how many connections the next publish would go to.
func (m *Master) Subscribers() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.subscribers)
}

// Publish publishes a job, and returns its jid. target is a glob (a string) or
// a list of ids (a []string). Returns come to Config.Work.
func (m *Master) Publish(target any, fun string, args ...string) (jid string) {
	kind := "list"
	if _, isGlob := target.(string); isGlob {
		kind = "glob"
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serial++
	for jid = newJID(); jid == m.lastJID; {
		jid = newJID()
	}
	m.lastJID = jid
	job := fields{
		"tgt": target, "tgt_type": kind, "fun": fun, "arg": append([]string{}, args...),
		"jid": jid, "ret": "", "user": "standin", "serial": m.serial,
	}
	frame := m.wire.framePublish(encode(fields{"enc": "aes", "load": m.shared.Load().Seal(encode(job), "")}))
	for c := range m.subscribers {
		c.Send(frame)
	}
	return jid
}

func newJID() string {
	return strings.Replace(time.Now().UTC().Format("20060102150405.000000"), ".", "", 1)
}

// RotateKey replaces the AES key of publishes. Session keys stay, as in Salt.
func (m *Master) RotateKey() {
	key := newAESKey()
	key.signature = m.config.Key.SignKeyString(key.text)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shared.Store(key)
	m.serial = 0
}

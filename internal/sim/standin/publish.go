package standin

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/transports"
)

// serveSubscriber takes the handshake for a subscription, except on tcp. There
// that is an id under the current key; any other is ignored, as in Salt.
func (m *Master) serveSubscriber(_ context.Context, c *netio.Blocking) {
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.subscribers, c)
	}()
	if m.wire.greet(c, true) != nil {
		return
	}
	subscribe := func(id string) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.subscribers[c] = id
	}
	if !m.perMinion() {
		subscribe("")
	}
	for {
		_, body, err := m.wire.read(c)
		if err != nil {
			return
		}
		if plain, err := m.shared.Load().Open(envelope.Parse(body).Get("load").Content(), ""); err == nil {
			subscribe(envelope.Parse(plain).Get("id").Text())
		}
	}
}

func (m *Master) perMinion() bool { return transports.Named(m.config.Transport).PerMinion }

// Subscribers returns how many connections a publish for "*" would go to.
func (m *Master) Subscribers() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.subscribers)
}

// Publish publishes a job, and returns its jid. target is a glob (a string) or
// a list of ids (a []string). On tcp it goes only to the connections that have
// named such an id. Returns come to Config.Work.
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
	for c, id := range m.subscribers {
		if !m.perMinion() || matches(target, id) {
			c.Send(frame)
		}
	}
	return jid
}

func matches(target any, id string) bool {
	switch target := target.(type) {
	case string:
		matched, _ := path.Match(strings.ReplaceAll(target, "[!", "[^"), id)
		return matched
	case []string:
		return slices.Contains(target, id)
	}
	return false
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

package standin

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
)

// serveSubscriber takes any message for a subscription on zeromq. On tcp it
// must be an id under the current key; any other is ignored, as in Salt.
func (m *Master) serveSubscriber(_ context.Context, c *netio.Blocking) {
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
		var id string
		if m.config.Transport == config.TCP {
			plain, err := m.shared.Load().Open(envelope.Parse(body).Get("load").Content(), "")
			if err != nil {
				continue
			}
			id = envelope.Parse(plain).Get("id").Text()
		}
		m.mu.Lock()
		m.subscribers[c] = id
		m.mu.Unlock()
	}
}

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
		if m.config.Transport != config.TCP || matches(target, id) {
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

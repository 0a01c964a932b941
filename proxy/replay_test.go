package proxy

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/report"
)

// missed starts a proxy that remembers some minions, and has m publish two jobs before any is back.
func missed(t *testing.T, replay time.Duration, present ...string) (*rig, *scriptedMaster) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m).RestartReplay = replay
	r.memory.Present = present
	r.start()
	r.until("the proxy to subscribe", func() bool { return m.named() == 1 })
	m.publish("first")
	m.publish("second")
	r.until("both reports", func() bool { return len(reported[*report.Publish](r, nil)) == 2 })
	return r, m
}

// comeBack subscribes without waiting for an answer, which publishes could precede.
func (r *rig) comeBack(id string) peer {
	p := r.connect(publishPort, origin{})
	if err := p.greet(zmtp.Sub, id); err != nil {
		r.Fatal(err)
	}
	p.Send(zmtp.Subscribe(""))
	return p
}

func (r *rig) exchange(m *scriptedMaster, request, reply []byte) {
	r.Helper()
	r.requester(origin{}).exchange(m, request, reply)
}

func TestAMinionThatSignsInAgainButNeedsNoPillarHasStayed(t *testing.T) {
	r, m := missed(t, time.Hour, "web")
	r.exchange(m, signIn("web"), accepted("key", publishPort))
	web := r.subscriber("web", origin{})
	m.publish("third")
	r.exchange(m, encrypted("web", "start event"), ciphertext("ok"))
	web.expectJobs("first", "second", "third")
}

func TestOnlyAMinionThatStayedGetsWhatItMissedAndOnlyOnce(t *testing.T) {
	r, m := missed(t, time.Hour, "stayed", "restarted", "still away")
	want(r, "the outcome", reported[*report.Publish](r, nil)[0].Outcome, report.Kept)

	for id, reply := range map[string][]byte{"restarted": accepted("key", publishPort), "stayed": encode(fields{"load": fields{"ret": false}})} {
		r.exchange(m, signIn(id), reply)
	}
	stayed, restarted := r.comeBack("stayed"), r.subscriber("restarted", origin{})
	stayed.expectJobs("first", "second")
	r.exchange(m, encrypted("restarted", "pillar"), encode(fields{"key": "k", "pillar": "p"}))
	others := []peer{restarted, r.subscriber("stranger", origin{}), r.subscriber("stayed", origin{})}
	m.publish("third")
	for _, p := range append(others, stayed) {
		p.expectJobs("third")
	}
}

func TestPublishesAreKeptOnlyForRestartReplay(t *testing.T) {
	for name, replay := range map[string]time.Duration{"off": 0, "over": time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			r, m := missed(t, replay, "stayed")
			ticks := r.proxy.Status().Ticks
			r.until("a tick", func() bool { return r.proxy.Status().Ticks > ticks })
			stayed := r.subscriber("stayed", origin{})
			m.publish("third")
			stayed.expectJobs("third")
		})
	}
}

package readiness

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/report"
)

// linkGrace is how long a live master's engine is awaited before sign-ins are
// repeated to it after all. Salt starts its engines after it has opened its ports.
const linkGrace = 15 * time.Second

// readLink takes in what a master's engine has said of it.
func (p *pool) readLink(m *master) {
	if m.engine = (mirror.Engine{}); p.linked {
		m.engine = p.link.Engine(m.address)
	}
}

// judgeKey adds the engines' word to what has been seen on the wire. An engine may be
// wrong, so the result only grades a master: nothing is pinned or barred by it.
func (p *pool) judgeKey(of *master) (match, string) {
	trusted, holder := p.keys.Pinned, p.masters[p.keys.Holder]
	if holder == nil && len(p.serving) > 0 {
		holder = p.serving[0]
	}
	if trusted.Fingerprint == "" && holder != nil {
		trusted.Fingerprint, trusted.Signed = holder.engine.Key.Fingerprint.Body, holder.engine.Key.Signed
	}
	verdict, reason := compare(trusted, of.key)
	told := key{Fingerprint: of.engine.Key.Fingerprint.Body, Signed: of.engine.Key.Signed}
	if verdict == differs || of.key.Fingerprint != "" || !of.engine.Up || told.Fingerprint == "" || trusted.Fingerprint == "" {
		return verdict, reason
	}
	return compare(trusted, told)
}

// replaysTo reports whether minions' sign-ins are the way to check a master. It
// asks the link afresh, since one sign-in is enough to bring a deleted key back.
func (p *pool) replaysTo(m *master, now time.Time) bool {
	if !p.linked {
		return true
	}
	engine := p.link.Engine(m.address)
	return m.state.Live() && !engine.Up && !engine.Lost.IsZero() && min(now.Sub(engine.Lost), now.Sub(m.cameUp)) >= linkGrace
}

func (p *pool) seenDeleted(m *minion) bool { return p.linked && p.link.Deleted(m.id, m.fingerprint) }

// servedKey returns the fingerprint with which a minion would sign in, if that is known. It
// returns false if every serving master is known not to accept the minion, which then needs no standby.
func (p *pool) servedKey(id string, m *minion) (fingerprint string, served bool) {
	served = len(p.serving) == 0
	for _, s := range p.serving {
		// What an engine said, even if its link has broken since, holds until its master is seen to do otherwise.
		if !s.engine.HasKeys || m != nil && m.provedBy == s && m.provedAt.After(s.engine.Heard) {
			served, fingerprint = true, ""
			break
		}
		if key := p.link.Key(s.address, id); key.State == report.Accepted && (!served || m != nil && m.fingerprint == key.Fingerprint) {
			served, fingerprint = true, key.Fingerprint
		}
	}
	if fingerprint == "" && m != nil {
		fingerprint = m.fingerprint
	}
	return fingerprint, served
}

// unlisted reports whether the serving engines know nothing of a minion, not even that its key was deleted.
func (p *pool) unlisted(id string) bool {
	return !p.link.DeletedAny(id) && !slices.ContainsFunc(p.serving, func(s *master) bool { return p.link.Key(s.address, id).State != "" })
}

// foresee returns how a master whose keys are exact would answer a minion, or "" if that is not known.
// It follows _auth in Salt's channel/server.py. m is nil unless the minion has been seen to sign in.
func (p *pool) foresee(of *master, id, fingerprint string, m *minion) report.Outcome {
	if m != nil && m.provedBy == of && m.provedAt.After(of.engine.Heard) {
		return report.Accepted
	}
	key := p.link.Key(of.address, id)
	stricter := !slices.ContainsFunc(p.serving, func(s *master) bool {
		return s.engine.MinimumAuthVersion >= of.engine.MinimumAuthVersion && (s.engine.FIPS || !of.engine.FIPS)
	})
	switch {
	case m != nil && (m.version < of.engine.MinimumAuthVersion || m.sha1 && of.engine.FIPS):
		return report.Error
	case key.State == report.Rejected, key.State != "" && fingerprint != "" && key.Fingerprint != fingerprint:
		return report.Rejected
	case key.State != report.Accepted && !of.engine.AcceptsAny:
		return report.Pending
	case key.State != "" && fingerprint == "", m == nil && stricter:
		return ""
	default:
		return report.Accepted
	}
}

// usesSHA1 reports whether a sign-in asks for an algorithm that a master in FIPS mode refuses. Salt's default is one.
func usesSHA1(signIn []byte) bool {
	load := envelope.Parse(signIn).Get("load")
	enc, sig := load.Get("enc_algo"), load.Get("sig_algo")
	return enc == nil || sig == nil || enc.Is("OAEP-SHA1") || sig.Is("PKCS1v15-SHA1")
}

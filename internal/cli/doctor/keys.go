package doctor

import (
	"context"
	"slices"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/report"
)

// seal is a master's signature on its answer to the key check, as digests.
type seal struct{ master, reply, signature string }

// askSeal returns no digests if the master does not sign, as in FIPS mode.
func (m master) askSeal(ctx context.Context) seal {
	body, _ := m.ask(ctx, envelope.KeyCheck())
	reply, signature := envelope.Digests(body)
	return seal{m.request.String(), reply, signature}
}

// checkKeys holds a pool's masters to one key pair: the active master's, or else the first's.
func checkKeys(opts Options, pool config.Pool, seals []seal) (checks []Check) {
	if len(seals) < 2 {
		return nil
	}
	signed := func(s seal) bool { return s.signature != "" }
	model := seals[max(0, slices.IndexFunc(seals, signed))]
	if i := slices.IndexFunc(seals, func(s seal) bool { return signed(s) && isActive(opts.Running, pool, s.master) }); i >= 0 {
		model = seals[i]
	}
	for _, s := range seals {
		t, differs := trial{"key", s.master}, "it has another key pair than "+model.master
		switch {
		case s.master == model.master:
		case !signed(s) || s.reply != model.reply:
			checks = append(checks, t.warn("key_unknown", "its key cannot be compared with that of "+model.master+": one of them did not sign the check",
				"A busy master may need a longer --timeout. One in FIPS mode never signs it; compare their master.pub files."))
		case s.signature == model.signature:
			checks = append(checks, t.ok("has the same key pair as %s", model.master))
		case signsKeys(opts.MasterConfigs):
			checks = append(checks, t.warn("other_key", differs+", which minions take only if both sign it with the same key",
				"Make sure that every master sets master_sign_pubkey, and has the same master_sign.pem."))
		default:
			checks = append(checks, t.fail("other_key", differs+", so a minion that knows one refuses the other",
				"On the master that minions do not answer, move every .pem and .pub file out of /etc/salt/pki/master, copy the other's "+
					"master.pem and master.pub there, and restart it. If the masters set master_sign_pubkey, give doctor --master-config."))
		}
	}
	return checks
}

func isActive(running *report.Status, pool config.Pool, address string) bool {
	return running != nil && slices.ContainsFunc(running.Pools, func(p report.PoolStatus) bool {
		return p.Name == pool.Name && slices.ContainsFunc(p.Masters, func(m report.MasterStatus) bool { return m.Active && m.Address == address })
	})
}

func signsKeys(masterConfigs []string) bool {
	return slices.ContainsFunc(masterConfigs, func(path string) bool {
		c, err := readMasterConfig(path)
		return err == nil && on(c.values["master_sign_pubkey"])
	})
}

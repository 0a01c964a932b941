package findings

import (
	"fmt"

	"github.com/saltweir/saltweir/report"
)

func ofIdentity(m report.MasterStatus) []Finding {
	id := m.Identity
	if id == nil || !m.State.Live() {
		return nil
	}
	var found []Finding
	switch id.State {
	case report.IdentityRefused:
		found = append(found, Finding{
			Code: IdentityRefused, Master: m.Address, Subject: id.ID,
			Message: fmt.Sprintf("master %s does not accept saltweir's identity %s: %s; minions are served as if there were no key", m.Address, id.ID, id.Detail),
			Remedy: fmt.Sprintf("On that master, compare `salt-key -p %[1]s` with this host's minion.pub, then run `salt-key -a %[1]s`. "+
				"If it holds a rejected or an older key, delete that first with `salt-key -d %[1]s`.", id.ID),
		})
	case report.IdentityDistrusted:
		found = append(found, Finding{
			Code: IdentityDistrustsMaster, Master: m.Address, Subject: id.ID,
			Message: fmt.Sprintf("saltweir's identity %s does not trust master %s: %s; minions are served as if there were no key", id.ID, m.Address, id.Detail),
			Remedy: "If you have replaced the masters' key, give the new one as identity.master_key or master_sign_key, and restart saltweir. " +
				"If not, find out what answers at that address: minions would refuse it too.",
		})
	}
	if id.DeepProbe != "" {
		found = append(found, Finding{
			Code: DeepProbeFailing, Master: m.Address, Message: fmt.Sprintf("master %s fails the deep probe: %s", m.Address, id.DeepProbe),
			Remedy: "States may fail there. Run `salt-run fileserver.envs` on it, and look in its log for a file server backend that hangs or fails.",
		})
	}
	return found
}

func ofSessionKeys(folder report.KeyTrouble) Finding {
	return Finding{
		Code: SessionKeysUnusable, Subject: folder.Path, Remedy: folder.Remedy + ".",
		Message: fmt.Sprintf("the session keys in %s cannot be used: %s; minions are served as if there were none", folder.Path, folder.Problem),
	}
}

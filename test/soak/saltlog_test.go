package main

import (
	"maps"
	"slices"
	"testing"
)

func TestOnlyReturnsOfAReconnectCountAsDropped(t *testing.T) {
	l := newLedger()
	l.enrol("web", true)
	a := l.minions["web"]
	a.returned["1"] = true
	a.readLog(`INFO salt.minion: User root Executing command soak.sleep with jid 1
INFO salt.minion: Starting a new job 1 with PID 7
INFO salt.minion: User root Executing command soak.sleep with jid 1
INFO salt.minion: Returning information for job: 1
INFO salt.minion: Returning information for job: 2
INFO salt.minion: Connection to master 127.0.0.2 lost
INFO salt.minion: Returning information for job: 3
INFO salt.minion: Minion is ready to receive requests!
INFO salt.minion: Returning information for job: 4
WARNING salt.minion: The minion failed to return the job information for job 4. This is often due to
CRITICAL salt.crypt: A message with an invalid serial was received.
CRITICAL salt.loaded.ext.module.soak: The soak's ping was answered with 'x'
`, at(1))
	if dropped := slices.Sorted(maps.Keys(a.dropped)); !slices.Equal(dropped, []string{"2", "3"}) {
		t.Errorf("dropped: %v", dropped)
	}
	if len(a.runs) != 1 || len(a.gaveUp) != 3 || len(a.refused) != 1 || len(a.strays) != 1 {
		t.Errorf("read %+v", a)
	}
}

package main

import "time"

// world is where a rig's masters come from. Its methods, and those of its
// masters, end the rig if they fail.
type world interface {
	// start starts the masters, and returns their sites.
	start() []*site
	// startMinions starts any minions of the world's own.
	startMinions()
	// accept makes every master accept a key.
	accept(id, publicKey string)
	// gather writes into the ledger what only the world has seen.
	gather()
	// changeKey does to a bystander's key what an operator would.
	changeKey(keyChange)
	// awaitMirror waits until saltweir says that each master has all that the others had at the call.
	awaitMirror()
	// checkMirror compares what the masters keep, with each other and with what the soak did.
	checkMirror()
	pace() pace
	close()
}

// pace is what differs in time between the worlds.
type pace struct {
	jobs                   time.Duration // between two
	silence, workerSilence time.Duration // saltweir's health settings
	// stretch lengthens freezes and stalls, so that some outlast those.
	stretch time.Duration
}

// master is one Salt master, real or not.
type master interface {
	start()
	kill()
	stop() // in good order
	freeze() (thaw func())
	// publish publishes a job that runs for so long. It returns no jid while the master cannot.
	publish(target any, runs time.Duration) (jid string)
}

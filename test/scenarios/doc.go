// Package scenarios tests the saltweir binary from outside, between real Salt
// minions and masters. It holds only tests; package lab runs the daemons.
//
// Each scenario runs on some rows of a table of Salt releases and transports:
//
//	go test -tags integration ./test/scenarios -run 'TestKilledMaster/3008.6-zeromq'
//
// Scenarios assert what happens, never how fast. The benchmarks measure that.
package scenarios

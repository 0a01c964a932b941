// Soak runs the saltweir binary under steady jobs and a seeded schedule of faults, and checks
// what became of every job. docs/performance.md has its results, its faults, and the losses that it excuses.
//
//	make soak REAL=0 SIMULATED=200 SEED=7
//
// # Rigs
//
//	minions ---------------> saltweir -> relay -> master a      DNS server
//	far minions -> relay -->          -> relay -> master b      OTLP collector
//
// Rigs run side by side and share nothing. Each has one pool, whose masters come from DNS. Half use
// zeromq and half tcp, and about half have an identity with sign_in_ahead. A relay stands for the network;
// it cannot drop packets, so TCP's own timeouts are never met.
//
// A simulated rig has three stand-in masters, six simulated minions and four jobs a second. Of twelve
// rigs, eight are failover pools, two lanes and two spread. A real rig has two linked masters, two real and
// three simulated minions, and a job every 1.5 s. Its minions keep changing their mine and grains, and
// salt-key keeps deciding on the keys of ids that have no minion. In one of the two, the masters share keys.
// All waits are shorter than the defaults.
//
// Faults come in episodes of one to three, which may overlap, and most last up to 3.5 s. saltweir is restarted
// or upgraded only in the first two fifths of a run, since a restart would hide a leak.
//
// # Checks
//
// After each episode, every minion must return a new job and a standby must be up, within a minute. A rig also fails if:
//
//   - a minion gets a reply that is not its own, runs a job twice, or gets one master's publishes out of order;
//   - a targeted minion never gets a job, or no master gets its return, and no exception covers that;
//   - saltweir leaves a master that had no fault and was answering;
//   - a presence event is false, repeated or missing;
//   - at the end saltweir holds more goroutines, descriptors or memory than its bounds explain;
//   - at the end linked masters differ in a key, a mine, grains, a job's load or a return.
//
// A fault of the link excuses nothing. A late return passes.
//
// A busy machine can silence a master as well as a fault can, so the soak pings each master itself, past
// saltweir. A failover passes if those pings had just gone unanswered too. If the summary counts many such, lower RIGS.
//
// # When it fails
//
// The rig prints its seed, its faults so far, and the command that replays it alone. Timing differs, so a
// race may need several runs. The rig's folder is kept, and soak.log there has each job, fault and use of an exception.
package main

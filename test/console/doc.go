// Package console tests saltweir's verbs against real Salt. It holds only tests;
// those that a simulated master can serve are beside the command.
package console

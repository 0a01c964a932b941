// Package pair tests two saltweirs under keepalived, with the files of
// deploy/keepalived, in network namespaces. Run it as root: `make test-pair`.
package pair

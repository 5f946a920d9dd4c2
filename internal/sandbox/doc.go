// Package sandbox runs local stand-ins for sideclaw's three peers: a Society
// AI [Hub], an ARP [Relay] and a scripted OpenClaw [Gateway]. Each listens on
// loopback, speaks its protocol over real sockets and can be made to
// misbehave.
//
// The package shares no code with the connectors, so that it is an
// independent check on them. Every method is safe for concurrent use, and
// callbacks run with no lock held.
package sandbox

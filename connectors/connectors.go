// Package connectors lists the networks that sideclaw can join.
package connectors

import (
	"github.com/sideclaw/sideclaw/connectors/hub"
	"github.com/sideclaw/sideclaw/connectors/relay"
	"github.com/sideclaw/sideclaw/internal/config"
)

// Networks is the one list that a new network is added to. Its order is that of init's questions and of status.
func Networks() []*config.Network { return []*config.Network{hub.Description, relay.Description} }

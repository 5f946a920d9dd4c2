package sandbox

// Idle reports whether no run is going, queued or waiting to be resumed.
func (g *Gateway) Idle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.sessions {
		if len(s.queue) > 0 {
			return false
		}
	}
	return true
}

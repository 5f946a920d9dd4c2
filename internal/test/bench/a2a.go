package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
)

// a2a is the two A2A servers that run inside the gateway: its bundled channel and, if given, the plugin.
type a2a struct {
	token, plugin string
	// port is the plugin's. It also takes the next one, for gRPC.
	port int
}

func newA2A(plugin string) (a a2a, err error) {
	a.token = rand.Text()
	if plugin == "" {
		return a, nil
	}
	a.plugin, err = filepath.Abs(plugin)
	if err != nil {
		return a, err
	}
	// The ports stay reserved until the benchmark ends.
	return backoff.Retry(context.Background(), func() (a2a, error) {
		a.port, _, err = ports.Reserve(0)
		if err == nil {
			_, _, err = ports.Reserve(a.port + 1)
		}
		return a, err
	}, backoff.WithMaxTries(10))
}

// settings overrides the plugin's defaults, which are every interface and no token.
func (a a2a) settings() string {
	settings := fmt.Sprintf(`channels: { a2a: { enabled: true, rateLimitPerMinute: 0, peers: { bench: { token: %q } } } },`, a.token)
	if a.plugin != "" {
		settings += fmt.Sprintf(`plugins: { load: { paths: [%q] }, entries: { "a2a-gateway": { enabled: true, config: {
			server: { host: "127.0.0.1", port: %d }, security: { inboundAuth: "bearer", token: %q }, routing: { defaultAgentId: "main" },
			discovery: { enabled: false }, advertise: { enabled: false } } } } },`, a.plugin, a.port, a.token)
	}
	return settings
}

// routes uses streaming where it is offered.
func (a a2a) routes(gateway *realclaw.Gateway) []route {
	routes := []route{a.route("OpenClaw's A2A channel", "http://"+gateway.Addr()+"/a2a/v1",
		`"method":"SendMessage","params":{"message":{"role":"ROLE_USER","contextId":"bench","messageId":%q,"parts":[{"text":%q}]}}`)}
	if a.plugin != "" {
		routes = append(routes, a.route("openclaw-a2a-gateway", fmt.Sprintf("http://127.0.0.1:%d/a2a/jsonrpc", a.port),
			`"method":"message/stream","params":{"message":{"kind":"message","role":"user","contextId":"bench","messageId":%q,"parts":[{"kind":"text","text":%q}]}}`))
	}
	return routes
}

type a2aTask struct {
	Artifacts []struct{ Parts []struct{ Text string } }
}

// route takes the members of a request, with places for the message's id and text.
func (a a2a) route(name, url, members string) route {
	return route{name, func(ctx context.Context, question, answer string) (firstText time.Time, err error) {
		body := `{"jsonrpc":"2.0","id":1,` + fmt.Sprintf(members, rand.Text(), question) + "}"
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
		if err != nil {
			return firstText, err
		}
		request.Header = http.Header{"Authorization": {"Bearer " + a.token}, "Content-Type": {"application/json"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return firstText, err
		}
		defer response.Body.Close()
		var last string
		// The body is one line of JSON, or events of one line each.
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			var event struct {
				Result struct {
					a2aTask
					Task a2aTask
				}
			}
			if line := strings.TrimPrefix(lines.Text(), "data: "); json.Unmarshal([]byte(line), &event) == nil {
				last = line
			}
			for _, artifact := range append(event.Result.Artifacts, event.Result.Task.Artifacts...) {
				if firstText.IsZero() {
					firstText = time.Now()
				}
				if len(artifact.Parts) == 1 && artifact.Parts[0].Text == answer {
					return firstText, nil
				}
			}
		}
		return firstText, fmt.Errorf("%w: %s %.1000s", errWrong, response.Status, last)
	}}
}

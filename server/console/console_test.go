package console_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestFilesAreServedUnderThePolicy(t *testing.T) {
	r := rig.New(t, stage.Options{}).Start()
	for path, kind := range map[string]string{
		"/": "text/html", "/console/": "text/html", "/console/main.js": "text/javascript", "/console/base.css": "text/css", "/console/icon.svg": "image/svg+xml",
	} {
		response, err := http.Get(r.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		body := rig.Must(io.ReadAll(response.Body))(t)
		_ = response.Body.Close()
		if got := response.Header.Get("Content-Type"); response.StatusCode != http.StatusOK || len(body) == 0 || !strings.HasPrefix(got, kind) {
			t.Errorf("%s: %s, %d bytes of %s", path, response.Status, len(body), got)
		}
		policy := response.Header.Get("Content-Security-Policy")
		for _, rule := range []string{"default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'"} {
			if !strings.Contains(policy, rule) || strings.Contains(policy, "unsafe") {
				t.Errorf("%s: the policy %q is weaker than %s", path, policy, rule)
			}
		}
	}
	if status, _ := r.REST(http.MethodGet, "/console/missing.js", ""); status != http.StatusNotFound {
		t.Errorf("a missing file gives %d", status)
	}
}

// Package console is the web page at /. It is a client of the public API like any other.
package console

import (
	"cmp"
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed page
var files embed.FS

// policy lets the page load and call only sideclaw, turn no text into markup, and be framed by nobody.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page at / and its files under /console/.
func Handler() http.Handler {
	// The system's own table may be wrong: some Windows machines call scripts plain text.
	types := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := cmp.Or(strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/console"), "/"), "index.html")
		data, err := files.ReadFile("page/" + name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		header := w.Header()
		header.Set("Content-Type", types[path.Ext(name)]+"; charset=utf-8")
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-cache")
		_, _ = w.Write(data)
	})
}

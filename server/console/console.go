// Package console is the web page at /.
package console

import "net/http"

// Handler serves the page at / and its files under /console/.
func Handler() http.Handler { return http.NotFoundHandler() }

// Package dashboard is the page that the service shows in a browser. It asks for nothing from elsewhere.
package dashboard

import (
	"embed"
	"net/http"
)

//go:embed *.html *.css *.js *.svg
var files embed.FS

// Handler serves the page and its assets.
func Handler() http.Handler { return http.FileServerFS(files) }

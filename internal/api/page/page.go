// Package page holds the status page: plain files that read the admin port's JSON.
package page

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed index.html assets
var files embed.FS

// Policy is the content security policy that the page works under. Its last
// two rules make the browser refuse to parse any string as markup.
const Policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Add serves the page at /, and its files under /assets/.
func Add(mux *http.ServeMux) {
	// The status page.
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "index.html") })
	// The page's scripts, styles and icon.
	mux.HandleFunc("/assets/{name}", serveAsset)
	// The script of one of its views.
	mux.HandleFunc("/assets/views/{name}", serveAsset)
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	serve(w, r, strings.TrimPrefix(r.URL.Path, "/"))
}

func serve(w http.ResponseWriter, r *http.Request, name string) {
	content, err := files.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentType(name))
	_, _ = w.Write(content) // a client that has left needs no answer
}

// contentType does not ask package mime, which the host's files can override:
// a browser runs no module that comes with the wrong type.
func contentType(name string) string {
	switch path.Ext(name) {
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	default:
		return "text/html; charset=utf-8"
	}
}

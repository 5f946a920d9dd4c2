package hub

import (
	"slices"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

const pngStart = "\x89PNG\r\n\x1a\n"

func TestAFilesContentDecidesHowItIsPassedOn(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	file := func(mimeType, content string) sandbox.FilePart {
		return f.peer.AddFile(sandbox.File{Name: "f", MIMEType: mimeType, Content: []byte(content)})
	}
	large := []byte(pngStart + strings.Repeat("p", maxFileBytes))
	for _, c := range []struct {
		file              sandbox.FilePart
		want              string
		images, downloads int
	}{
		{file("text/plain", pngStart), "f", 1, 1},
		{file("image/png", "\uFEFFgröße"), "f\ngröße", 0, 1},
		{file("text/plain", "\xff\xfeh\x00i\x00"), "f\nhi", 0, 1},
		{file("text/plain", "gr\xf6\xdfe"), "f: it is not UTF-8 text", 0, 1},
		{file("text/plain", "%PDF-1.7"), "f: it is neither", 0, 1},
		{file("text/plain", strings.Repeat("x", maxTextBytes+1)), "f: it has more than 262144 bytes", 0, 1},
		{f.peer.AddFile(sandbox.File{Name: "f", Content: large}), "f: it is too large", 0, 0},
		{f.peer.AddFile(sandbox.File{Name: "f", Content: large, Size: 10}), "f: it is too large", 0, 1},
		{sandbox.FilePart{URI: f.peer.APIURL() + "/by-uri"}, "(unnamed): it has no artifact id", 0, 0},
		{sandbox.FilePart{Name: "f", ArtifactID: ".."}, "f: it has no artifact id", 0, 0},
		{sandbox.FilePart{Name: "f", ArtifactID: "gone"}, "f: it could not be fetched", 0, 0},
	} {
		before := f.peer.Downloads.Len()
		briefing := f.Brief(f.ctx, f.receive(sandbox.Task{Files: []sandbox.FilePart{c.file}}))
		got, downloads := sections(briefing.Context), f.peer.Downloads.Len()-before
		if !strings.HasPrefix(got, c.want) || len(briefing.Images) != c.images || downloads != c.downloads {
			t.Errorf("%q: got %.100q, with %d images after %d downloads", c.want, got, len(briefing.Images), downloads)
		}
	}
	for _, download := range f.peer.Downloads.All() {
		equal(t, "the credential sent to a signed link", download.Authorization, "")
	}
}

func TestATasksFilesShareOneLimit(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	large := f.peer.AddFile(sandbox.File{Name: "large", Content: []byte(pngStart + strings.Repeat("p", maxFileBytes-100))})
	small := f.peer.AddFile(sandbox.File{Name: "small", Content: []byte(pngStart)})
	files := append(slices.Repeat([]sandbox.FilePart{large}, 3), small)
	briefing := f.Brief(f.ctx, f.receive(sandbox.Task{Files: files}))
	equal(t, "the files", sections(briefing.Context), "large|large|large: it is too large|small")
}

package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// maxFileBytes is under the gateway's own limit for an image.
	maxFileBytes = 5 << 20
	maxTextBytes = 256 << 10
	// maxTaskFileBytes keeps a turn, in base64, within one gateway frame.
	maxTaskFileBytes = 12 << 20
)

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// Brief implements task.Connector. It fetches the task's files, and names those that it cannot pass on.
func (h *Hub) Brief(ctx context.Context, t task.Task) task.Briefing {
	briefing := task.Briefing{Intro: "A message has come from the Society AI hub. Your reply is sent back as the answer."}
	room := maxTaskFileBytes
	for _, file := range t.Input.Files {
		name := cmp.Or(file.Name, "(unnamed)")
		data, err := h.download(ctx, file.ID, min(room, maxFileBytes))
		room -= len(data)
		section := task.Section{Label: "an attached image, by name", Text: name}
		// The content decides, since the gateway refuses an image that is not what its type says.
		if mimeType := http.DetectContentType(data); slices.Contains(imageTypes, mimeType) {
			briefing.Images = append(briefing.Images, task.Image{Name: name, MIMEType: mimeType, Data: data})
		} else {
			var content string
			if err == nil {
				content, err = asText(data, mimeType)
			}
			section = task.Section{Label: "an attached text file: its name, then its content", Text: name + "\n" + content}
		}
		if err != nil {
			section = task.Section{Label: "an attachment that is unavailable", Text: name + ": " + err.Error()}
		}
		briefing.Context = append(briefing.Context, section)
	}
	return briefing
}

func asText(data []byte, mimeType string) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	switch {
	case err != nil || !strings.HasPrefix(mimeType, "text/") || !utf8.Valid(decoded):
		return "", errors.New("it is neither an image nor Unicode text")
	case len(decoded) > maxTextBytes:
		return "", fmt.Errorf("it is a text of more than %d KiB", maxTextBytes>>10)
	}
	return string(decoded), nil
}

// download fetches a file by its id. Its errors are fixed words, fit for a prompt.
func (h *Hub) download(ctx context.Context, artifactID string, limit int) ([]byte, error) {
	if strings.Trim(artifactID, ".") == "" {
		return nil, errors.New("it has no artifact id")
	}
	key, err := h.settings.APIKey.Reveal()
	var file struct {
		URL  string  `json:"url"`
		Size float64 `json:"size"`
	}
	if err == nil {
		err = h.http.JSON(ctx, wire.Request{Method: http.MethodGet, URL: h.settings.APIURL + "/api/v1/files/" + url.PathEscape(artifactID), Bearer: key}, &file)
	}
	var data []byte
	switch {
	case err != nil:
	case limit <= 0 || file.Size > float64(limit):
		err = wire.ErrTooLarge
	case !strings.HasPrefix(file.URL, "https://") && strings.HasPrefix(h.settings.APIURL, "https://"):
		err = errors.New("the hub's link is not https")
	default:
		// The link is signed and may be on another host, so it gets no key.
		data, err = h.http.Do(ctx, wire.Request{Method: http.MethodGet, URL: file.URL, Limit: int64(limit)})
	}
	switch {
	case errors.Is(err, wire.ErrTooLarge):
		return nil, errors.New("it is too large")
	case err != nil:
		h.log.Warn("could not fetch an attachment", "error", err)
		return nil, errors.New("it could not be fetched")
	}
	return data, nil
}

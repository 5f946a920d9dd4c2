package hub

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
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
		// The content decides, since the gateway refuses an image that is not what its type says.
		mimeType := http.DetectContentType(data)
		content, textErr := text.Read(bytes.NewReader(data), maxTextBytes)
		section := task.Section{Label: "an attachment that is unavailable"}
		switch {
		case err != nil:
			section.Text = name + ": " + err.Error()
		case slices.Contains(imageTypes, mimeType):
			section = task.Section{Label: "an attached image, by name", Text: name}
			briefing.Images = append(briefing.Images, task.Image{Name: name, MIMEType: mimeType, Data: data})
		case !strings.HasPrefix(mimeType, "text/"):
			section.Text = name + ": it is neither an image nor Unicode text"
		case textErr != nil:
			section.Text = name + ": it " + textErr.Error()
		default:
			section = task.Section{Label: "an attached text file: its name, then its content", Text: name + "\n" + content}
		}
		briefing.Context = append(briefing.Context, section)
	}
	return briefing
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

package sandbox

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"
)

// A token's audience keeps a file link from registering an agent.
const (
	audienceAgent = "agent"
	audienceFile  = "file:"
)

// File is an artifact that agents can fetch by id.
type File struct {
	Name, MIMEType string
	Content        []byte
	Size           int64 // the size to claim, if not the true one
}

type hubError struct {
	Detail string `json:"detail"`
}

// Exchanges counts the token exchanges that reached the hub, refused or not.
func (h *Hub) Exchanges() int { return int(h.exchanges.Load()) }

// AddFile stores a file and returns the part that attaches it to a [Task].
func (h *Hub) AddFile(file File) FilePart {
	id := uuid.NewString()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.files[id] = file
	return FilePart{ArtifactID: id, Name: file.Name, MIMEType: file.MIMEType}
}

// Claimed returns the agent that was created over REST under this name.
func (h *Hub) Claimed(name string) (DirectoryAgent, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	agent, ok := h.claimed[name]
	return agent, ok
}

func (h *Hub) sign(subject, audience string, lifetime time.Duration) string {
	now := time.Now()
	// HMAC signing fails only on a key that is not bytes.
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{
		ID:        uuid.NewString(),
		Subject:   subject,
		Audience:  jwt.ClaimStrings{audience},
		IssuedAt:  jwt.NewNumericDate(now),
		ExpiresAt: jwt.NewNumericDate(now.Add(lifetime)),
	}).SignedString(h.signingKey)
	return token
}

func (h *Hub) validToken(token, audience string) bool {
	_, err := jwt.Parse(token, func(*jwt.Token) (any, error) { return h.signingKey, nil },
		jwt.WithValidMethods([]string{"HS256"}), jwt.WithAudience(audience))
	return err == nil
}

func (h *Hub) exchangeToken(w http.ResponseWriter, r *http.Request) {
	h.exchanges.Add(1)
	opts := h.options()
	var body struct {
		Key string `json:"api_key"`
	}
	switch {
	case !readJSON(r, &body):
		writeJSON(w, http.StatusBadRequest, hubError{"Invalid JSON"})
	case opts.AgentDeleted:
		w.Header().Set("X-Society-Agent-Status", "deleted")
		writeJSON(w, http.StatusUnauthorized, hubError{"Agent was deleted"})
	case body.Key != opts.APIKey:
		writeJSON(w, http.StatusUnauthorized, hubError{"Invalid API key"})
	default:
		lifetime := cmp.Or(opts.TokenLifetime, 15*time.Minute)
		writeJSON(w, http.StatusOK, struct {
			Token     string `json:"token"`
			ExpiresIn int    `json:"expires_in"`
		}{h.sign(opts.OwnerID, audienceAgent, lifetime), int(lifetime.Seconds())})
	}
}

func (h *Hub) withKey(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if bearer(r) != h.APIKey() {
			writeJSON(w, http.StatusUnauthorized, hubError{"Invalid API key"})
			return
		}
		next(w, r)
	}
}

func (h *Hub) file(id string) (File, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	file, ok := h.files[id]
	return file, ok
}

func (h *Hub) describeFile(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	file, ok := h.file(id)
	if !ok {
		writeJSON(w, http.StatusNotFound, hubError{"File not found"})
		return
	}
	link := "http://" + h.storage.addr + "/" + id + "?signature=" + h.sign("", audienceFile+id, 10*time.Minute)
	writeJSON(w, http.StatusOK, struct {
		ID       string `json:"artifact_id"`
		Name     string `json:"name"`
		MIMEType string `json:"mime_type"`
		Size     int64  `json:"size"`
		URL      string `json:"url"`
	}{id, file.Name, file.MIMEType, cmp.Or(file.Size, int64(len(file.Content))), link})
}

func (h *Hub) serveFile(w http.ResponseWriter, r *http.Request) {
	id := strings.TrimPrefix(r.URL.Path, "/")
	file, ok := h.file(id)
	if !ok || !h.validToken(r.URL.Query().Get("signature"), audienceFile+id) {
		http.Error(w, "bad signature", http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", file.MIMEType)
	_, _ = w.Write(file.Content)
}

func (h *Hub) claimAgent(w http.ResponseWriter, r *http.Request) {
	var agent DirectoryAgent
	if !readJSON(r, &agent) || agent.Name == "" {
		writeJSON(w, http.StatusBadRequest, hubError{"name is required"})
		return
	}
	h.mu.Lock()
	_, taken := h.claimed[agent.Name]
	if !taken {
		h.claimed[agent.Name] = agent
	}
	h.mu.Unlock()
	if taken {
		writeJSON(w, http.StatusConflict, hubError{"Agent name is already taken"})
		return
	}
	writeJSON(w, http.StatusCreated, agent)
}

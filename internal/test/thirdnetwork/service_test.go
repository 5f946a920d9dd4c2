package thirdnetwork

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
)

const goodToken = "pager-s3cr3t"

// service is the other end of the pager's protocol.
type service struct {
	*httptest.Server

	mu    sync.Mutex
	pages []string
	// answers holds every answer to each page, so that a repeat shows.
	answers map[int][]string
	added   chan struct{}
}

func newService(t *testing.T) *service {
	s := &service{answers: map[int][]string{}, added: make(chan struct{})}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /me", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("GET /pages", s.stream)
	routes.HandleFunc("PUT /pages/{id}", s.answer)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != goodToken {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

// stream sends the unanswered pages, and then each new one.
func (s *service) stream(w http.ResponseWriter, r *http.Request) {
	for next := 0; r.Context().Err() == nil; {
		s.mu.Lock()
		for ; next < len(s.pages); next++ {
			if len(s.answers[next]) == 0 {
				fmt.Fprintln(w, next, s.pages[next])
			}
		}
		added := s.added
		s.mu.Unlock()
		_ = http.NewResponseController(w).Flush()
		select {
		case <-added:
		case <-r.Context().Done():
		}
	}
}

func (s *service) answer(_ http.ResponseWriter, r *http.Request) {
	id, _ := strconv.Atoi(r.PathValue("id"))
	text, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers[id] = append(s.answers[id], string(text))
}

// page sends a message and returns its id.
func (s *service) page(sender, text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pages = append(s.pages, sender+" "+text)
	close(s.added)
	s.added = make(chan struct{})
	return len(s.pages) - 1
}

func (s *service) answersTo(id int) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.answers[id])
}

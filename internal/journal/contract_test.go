package journal_test

import (
	"testing"

	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/test/storetest"
)

func TestJournalKeepsTheContract(t *testing.T) {
	storetest.RunContract(t, func(t *testing.T) func() journal.Store {
		dir := t.TempDir()
		return func() journal.Store {
			j, err := journal.Open(dir, journal.DefaultRetention)
			if err != nil {
				t.Fatal(err)
			}
			return j
		}
	})
}

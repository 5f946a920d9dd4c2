package journal_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

func TestWhatWasReadDoesNotStayResident(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		j := open(t, dir, journal.DefaultRetention)
		residentKB := func() (size int) {
			maps, err := os.ReadFile("/proc/self/smaps")
			check(t, err)
			_, mapping, _ := strings.Cut(string(maps), dir)
			_, figure, _ := strings.Cut(mapping, "Rss:")
			_, err = fmt.Sscan(figure, &size)
			check(t, err)
			return size
		}
		check(t, j.Write(batchOf(over(1, strings.Repeat("x", 8<<20)))))
		_, err := j.Get(task.ID(1))
		check(t, err)
		before := residentKB()
		time.Sleep(time.Minute)
		check(t, j.Write(batchOf(over(2, "next"))))
		synctest.Wait()
		if after := residentKB(); before < 8<<10 || after > 2<<10 {
			t.Errorf("%d KB were resident, and %d KB still are", before, after)
		}
	})
}

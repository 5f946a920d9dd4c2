package journal

import (
	"errors"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
)

// maxNamedTasks is how many damaged tasks an error names.
const maxNamedTasks = 20

// Summary describes a journal that is whole.
type Summary struct {
	Format int   `json:"format"`
	Tasks  int   `json:"tasks"`
	Bytes  int64 `json:"bytes"`
}

// Check reads all of the journal at path, texts too, and changes nothing. It holds the lock for a moment only.
func Check(path string) (Summary, error) {
	summary, _, err := check(path)
	return summary, explain(path, err)
}

// check also reports whether the damage is confined to finished tasks' records and to texts.
func check(path string) (summary Summary, confined bool, _ error) {
	f, err := openFile(path)
	if f != nil {
		defer f.Close()
	}
	if err != nil {
		return summary, false, err
	}
	err = guarded(f.verifyRest)
	if err == nil {
		confined = true
		err = guarded(func() error { return f.checkTasks(&summary, &confined) })
	}
	if f.hasChanged() {
		err = ErrInUse // one has started meanwhile
	}
	summary.Format, summary.Bytes = f.format, f.offset(f.Pages)
	return summary, confined, err
}

// checkTasks checks what verification leaves to readers.
func (f *file) checkTasks(summary *Summary, confined *bool) error {
	clear(f.used)
	buckets, err := f.readBuckets()
	walk := func(name string, values uint32, visit func(key, value []byte) error) {
		if err == nil && buckets[name] != nil {
			err = f.walk(buckets[name], nil, values, visit)
		}
	}
	bad, hasAnswer := map[task.ID]bool{}, map[task.ID]bool{}
	for _, name := range []string{unfinishedBucket, finishedBucket, oldTasksBucket} {
		walk(name, plainValues, func(key, value []byte) error {
			summary.Tasks++
			record, err := unsealRecord(name, key, value)
			if err != nil {
				bad[idOf(key)] = true
				*confined = *confined && name != oldTasksBucket // the keys of format 1 follow from its records
			}
			hasAnswer[idOf(key)] = record.GetAnswerPreview() != ""
			return nil
		})
	}
	walk(bodiesBucket, bucketValues, func(key, body []byte) error {
		good := map[string]bool{}
		err := f.walk(body, nil, plainValues, func(name, value []byte) error {
			_, err := unseal(nil, nil, value)
			good[string(name)] = err == nil
			return nil
		})
		if !good[inputKey] || hasAnswer[idOf(key)] && !good[answerKey] {
			bad[idOf(key)] = true
		}
		return err
	})
	walk(oldStatesBucket, plainValues, func(_, value []byte) error {
		_, err := unseal(nil, nil, value)
		*confined = *confined && err == nil
		return err
	})
	if err != nil || len(bad) == 0 {
		return err
	}
	ids := slices.Sorted(maps.Keys(bad))
	return damaged("the records or texts of these tasks fail their checksums (%d in all): %v",
		len(ids), ids[:min(len(ids), maxNamedTasks)])
}

func unsealRecord(bucket string, key, value []byte) (*journalv1.Record, error) {
	salt := []byte(bucket)
	if bucket == oldTasksBucket {
		salt, key = nil, nil
	}
	data, err := unseal(salt, key, value)
	record := &journalv1.Record{}
	return record, errors.Join(err, proto.Unmarshal(data, record))
}

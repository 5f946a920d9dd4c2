package journal

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// maxEntryBytes is above any text that sideclaw stores.
	maxEntryBytes = 128 << 20
	maxTreeDepth  = 32
	oldOpenBucket = "open"
	// rootBucket and unknownBucket stand for a bucket's name where there is none.
	rootBucket, unknownBucket = "/", ""
)

// salvage reads what it can of a damaged file. It believes no page, only the entries' checksums.
type salvage struct {
	file *file
	// lostHeader says that the last write may be missing, and broken that a page was not as its parent said.
	lostHeader, broken bool
	// free is nil if the list of free pages is lost. Those hold what was true once.
	free, seen []bool

	records map[task.ID]foundRecord
	// bodies has the buckets that were found under each id.
	bodies map[task.ID][][]byte
	// entries has what passed its checksum, by bucket and key.
	entries map[string]map[string]foundEntry
	// lastID is the highest id ever written, or 0 if that is lost.
	lastID task.ID
	// known has the ids of tasks that the file certainly held.
	known map[task.ID]bool
}

// foundEntry is doubtful if it comes from a page that may be out of date.
type foundEntry struct {
	data     []byte
	doubtful bool
}

type foundRecord struct {
	foundEntry
	bucket string
}

func readSalvage(source *os.File) (*salvage, error) {
	info, err := source.Stat()
	if err != nil {
		return nil, err
	}
	f := &file{File: source}
	s := &salvage{
		file: f, records: map[task.ID]foundRecord{}, bodies: map[task.ID][][]byte{},
		entries: map[string]map[string]foundEntry{}, known: map[task.ID]bool{},
	}
	s.chooseHeader()
	if f.verifyFreelist() == nil {
		s.free = f.used
	}
	s.seen = make([]bool, (info.Size()+int64(f.PageSize)-1)/int64(f.PageSize))
	s.walk(f.Root[:], 0, s.visitor(rootBucket, false))
	if s.lostHeader {
		s.broken, s.free = true, nil // the last write's pages count as free
	}
	if !s.broken {
		return s, nil
	}
	// What no branch leads to is found by its page's header.
	page := make([]byte, headerSize)
	for id := uint64(2); id < uint64(len(s.seen)); id++ {
		if s.seen[id] || s.isFree(id) || f.read(page, f.offset(id)) != nil {
			continue
		}
		if native.Uint64(page) == id && native.Uint16(page[8:]) == leafPage {
			s.walk(page[:8], 0, s.visitor(unknownBucket, s.free == nil || id >= f.Pages))
		}
	}
	return s, nil
}

// chooseHeader takes the later of the headers that can be read.
func (s *salvage) chooseHeader() {
	f, found := s.file, 0
	f.PageSize = uint32(os.Getpagesize())
	for _, offset := range []int64{0, 4 << 10, 16 << 10, 64 << 10} {
		data := make([]byte, binary.Size(f.header))
		if found == 2 || f.read(data, offset) != nil {
			break
		}
		if h, ok := correctHeader(data); ok {
			found++
			if found == 1 || h.TxID > f.TxID {
				f.header = h
			}
		}
	}
	s.lostHeader = found < 2
}

// correctHeader undoes one flipped bit, which the checksum shows.
func correctHeader(data []byte) (header, bool) {
	h, ok := parseHeader(data)
	for bit := 0; !ok && bit < 8*len(data); bit++ {
		data[bit/8] ^= 1 << (bit % 8)
		h, ok = parseHeader(data)
		data[bit/8] ^= 1 << (bit % 8)
	}
	return h, ok
}

func (s *salvage) isFree(id uint64) bool { return id < uint64(len(s.free)) && s.free[id] }

// reachesUnusedPage reports whether an entry that ends so far from the start of a page runs on into old data.
func (s *salvage) reachesUnusedPage(id uint64, end int64) bool {
	for next := id + 1; s.file.offset(next-id) < end; next++ {
		if s.isFree(next) || next >= s.file.Pages {
			return true
		}
	}
	return false
}

// visitor is given an entry, and whether its page may be out of date.
type visitor func(key, value []byte, isBucket, doubtful bool)

// walk visits every entry that can be reached from a bucket, and reads each page once.
func (s *salvage) walk(bucket []byte, depth int, visit visitor) {
	page, id := s.readPage(bucket)
	if page == nil || depth > maxTreeDepth {
		s.broken = true
		return
	}
	if s.isFree(id) { // either the list or the branch is wrong
		s.broken, s.free = true, nil
		sure, isRoot := visit, id == native.Uint64(s.file.Root[:]) // a header's checksum vouches for the root
		visit = func(key, value []byte, isBucket, doubtful bool) { sure(key, value, isBucket, doubtful || !isRoot) }
	}
	count, isBranch := int(native.Uint16(page[10:])), native.Uint16(page[8:]) == branchPage
	size := max(measure(page, plainValues), measure(page, bucketValues))
	if size == 0 || native.Uint64(page) != id {
		s.broken, count = true, len(page)/elementSize // whatever is no element fails its checksum
	}
	for next := id + 1; id != 0 && s.file.offset(next-id) < size && next < uint64(len(s.seen)); next++ {
		s.seen[next] = s.seen[next] || next-id <= uint64(native.Uint32(page[12:]))
	}
	for i := 0; i < count && headerSize+(i+1)*elementSize <= len(page); i++ {
		at := headerSize + i*elementSize
		if isBranch {
			s.walk(page[at+8:at+16], depth+1, visit)
			continue
		}
		start, middle, end := element(page, i)
		entry := s.readEntry(page, id, start, end)
		if entry != nil && middle > start {
			isBucket := native.Uint32(page[at:]) == bucketValues
			visit(entry[:middle-start], entry[middle-start:], isBucket, s.reachesUnusedPage(id, end))
		}
	}
}

// readPage returns a bucket's own page, or the first page that it or a branch points at.
func (s *salvage) readPage(bucket []byte) (page []byte, id uint64) {
	if len(bucket) >= bucketSize+headerSize {
		return bucket[bucketSize:], 0
	}
	if len(bucket) < 8 {
		return nil, 0
	}
	id, page = native.Uint64(bucket), make([]byte, s.file.PageSize)
	if id < 2 || id >= uint64(len(s.seen)) || s.seen[id] {
		return nil, id
	}
	s.seen[id] = true
	if read, _ := s.file.ReadAt(page, s.file.offset(id)); read < headerSize {
		return nil, id
	}
	return page, id
}

func (s *salvage) readEntry(page []byte, id uint64, start, end int64) []byte {
	if end <= int64(len(page)) {
		return page[start:end]
	}
	// An entry runs on only into the further pages that the header tells of.
	limit := s.file.offset(min(1+uint64(native.Uint32(page[12:])), uint64(len(s.seen))-id))
	if id == 0 || end > limit || end-start > maxEntryBytes {
		s.broken = true
		return nil
	}
	entry := make([]byte, end-start)
	if s.file.read(entry, s.file.offset(id)+start) != nil {
		return nil
	}
	return entry
}

// visitor keeps the entries of a bucket.
func (s *salvage) visitor(bucket string, outOfDate bool) visitor {
	return func(key, value []byte, isBucket, doubtful bool) {
		doubtful = doubtful || outOfDate
		s.identify(key, value, doubtful) // in any bucket, since a damaged branch can lead into another's pages
		if string(key) == inputKey || string(key) == answerKey || bucket == rootBucket && !isBucketName(key) {
			s.broken = true // a page that is whole stands in place of the one that should be here
		}
		switch {
		case len(key) == idSize && (bucket == bodiesBucket && !isBucketName(key) || isBucket && key[0] == 0): // an id
			s.bodies[idOf(key)] = append(s.bodies[idOf(key)], bytes.Clone(value))
		case bucket == rootBucket || bucket == unknownBucket && isBucket:
			name := unknownBucket
			if isBucketName(key) {
				name = string(key)
			}
			if name == oldTasksBucket && len(value) >= bucketSize && !doubtful {
				s.lastID = max(s.lastID, task.ID(native.Uint64(value[8:])))
			}
			s.walk(value, 0, s.visitor(name, doubtful))
		case len(key) >= idSize && (bucket == oldOverBucket || bucket == oldOpenBucket):
			s.known[idOf(key)] = s.known[idOf(key)] || !doubtful
		case bucket == oldCountsBucket && len(value) == 8:
			s.keep(countsBucket, key, foundEntry{value, doubtful})
		}
	}
}

func isBucketName(key []byte) bool {
	return slices.Contains(allBuckets, string(key)) || slices.Contains(format1Buckets, string(key))
}

// identify finds an entry's bucket by its checksum.
func (s *salvage) identify(key, value []byte, doubtful bool) {
	size := len(value) - sumSize
	if size < 0 {
		return
	}
	found, sum := foundEntry{value[:size], doubtful}, binary.BigEndian.Uint32(value[size:])
	for _, name := range allBuckets {
		if checksum([]byte(name), key, found.data) == sum {
			s.keep(name, key, found)
			return
		}
	}
	switch {
	case size == 0 || checksum(nil, nil, found.data) != sum || string(key) == inputKey || string(key) == answerKey:
	case len(key) == idSize:
		s.keep(oldTasksBucket, key, found)
	default:
		s.keep(statesBucket, key, found)
	}
}

func (s *salvage) keep(bucket string, key []byte, found foundEntry) {
	found.data = bytes.Clone(found.data)
	switch bucket {
	case finishedBucket, unfinishedBucket, oldTasksBucket:
		s.keepRecord(idOf(key), foundRecord{found, bucket})
		return
	case listBucket:
		s.known[idOf(key)] = s.known[idOf(key)] || !found.doubtful
	case totalsBucket:
		if !found.doubtful {
			s.lastID = max(s.lastID, task.ID(binary.BigEndian.Uint64(found.data)))
		}
	}
	if s.entries[bucket] == nil {
		s.entries[bucket] = map[string]foundEntry{}
	}
	if earlier, has := s.entries[bucket][string(key)]; !has || earlier.doubtful && !found.doubtful {
		s.entries[bucket][string(key)] = found
	}
}

// keepRecord keeps a task's latest record. In format 1 no checksum covers the id, so of two records
// that are both current, one is another task's. If nothing tells which, neither is believed.
func (s *salvage) keepRecord(id task.ID, next foundRecord) {
	earlier, has := s.records[id]
	conflict := has && !earlier.doubtful && !next.doubtful
	switch {
	case conflict && earlier.bucket == oldTasksBucket && next.bucket == oldTasksBucket:
		delete(s.records, id)
	case conflict && next.bucket == oldTasksBucket:
	case !has || conflict && earlier.bucket == oldTasksBucket || next.rank() > earlier.rank():
		s.records[id] = next
	}
}

func (r foundRecord) decode() *journalv1.Record {
	record := &journalv1.Record{}
	_ = proto.Unmarshal(r.data, record) // it has passed its checksum
	return record
}

// rank says which of two records of one task is the later.
func (r foundRecord) rank() int {
	switch t := recordedTask(0, r.decode()); {
	case t.IsOver():
		return 3
	case !r.doubtful:
		return 2
	case t.State.IsOutcome():
		return 1
	}
	return 0
}

// texts returns the entries of a task's body that pass their checksums. Those do not cover the
// task's id, so a body must also agree with the task's previews: it may be another sender's.
func (s *salvage) texts(t task.Task) map[string][]byte {
	for _, body := range s.bodies[t.ID] {
		texts := map[string][]byte{}
		if len(body) == bucketSize && native.Uint64(body) < uint64(len(s.seen)) {
			s.seen[native.Uint64(body)] = false // the search for lost pages may have passed it
		}
		s.walk(body, 0, func(name, value []byte, _, _ bool) {
			if data, err := unseal(nil, nil, value); err == nil {
				texts[string(name)] = data
			}
		})
		var input journalv1.Input
		_ = proto.Unmarshal(texts[inputKey], &input)
		found := task.Task{Input: task.Input{Text: input.Text}, Outcome: task.Outcome{Answer: string(texts[answerKey])}}.Preview()
		inputAgrees, answerAgrees := found.Input.Text == t.Input.Text, found.Answer == t.Answer
		if (texts[inputKey] == nil || inputAgrees) && (texts[answerKey] == nil || answerAgrees) && len(texts) > 0 {
			return texts
		}
	}
	return map[string][]byte{}
}

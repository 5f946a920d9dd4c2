package journal

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// bbolt's file format. A page's header is its id (8 bytes), type (2), number of elements (2) and of further pages (4).
// A branch's element is its key's position and size (4 each), and a page id. A leaf's is a flag that says whether the
// value is a bucket, the key's position and size, and the value's size. The keys and values follow without gaps.
// A bucket is its root page's id and 8 more bytes or, if that id is 0, those and a page of its own.
const (
	headerSize, elementSize, bucketSize = 16, 16, 16
	branchPage, leafPage, freelistPage  = 0x01, 0x02, 0x10
	plainValues, bucketValues           = 0, 1
)

var native = binary.NativeEndian

// header is the start of each of the first two pages. The one with the higher TxID holds.
type header struct {
	_                               [headerSize + 8]byte
	PageSize, _                     uint32
	Root                            [bucketSize]byte
	Freelist, Pages, TxID, Checksum uint64
}

// file verifies a journal before bbolt reads it. bbolt trusts its pages, and so does its own check: one wrong bit
// can make it recurse or allocate without end, or overwrite what is in use.
type file struct {
	*os.File
	header
	format int
	// isCurrent says that there is nothing to migrate.
	isCurrent bool
	// unverified holds the buckets that are left, by name.
	unverified map[string][]byte
	// used says which pages have been found free or in a bucket.
	used    []bool
	buffers sync.Pool
	// idSum adds the ids of records and takes away those of bodies, so it ends as 0.
	idSum uint64
}

// lockShared keeps a sideclaw from writing. bbolt reads only the headers for it, and their damage is not its error.
func lockShared(path string) (unlock func(), _ error) {
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: lockWait})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, ErrInUse
	} else if err != nil {
		return func() {}, nil
	}
	return func() { _ = db.Close() }, nil
}

// openFile verifies the headers, the free pages and the buckets that a start reads.
func openFile(path string) (*file, error) {
	unlock, err := lockShared(path)
	if err != nil {
		return nil, err
	}
	defer unlock()
	f := &file{}
	f.buffers.New = func() any { return new(make([]byte, f.PageSize)) }
	f.File, err = os.Open(path)
	if err != nil {
		return nil, err
	}
	return f, guarded(f.verifyStart)
}

func (f *file) offset(page uint64) int64 { return int64(page) * int64(f.PageSize) }

func (f *file) read(into []byte, offset int64) error {
	_, err := f.ReadAt(into, offset)
	if errors.Is(err, io.EOF) {
		return damaged("it is cut short")
	}
	return err
}

func parseHeader(data []byte) (h header, ok bool) {
	size, _ := binary.Decode(data, native, &h)
	sum := fnv.New64a()
	sum.Write(data[headerSize : size-8])
	return h, sum.Sum64() == h.Checksum
}

// readHeader needs both to be right. bbolt would take the other one, and so undo the last write without a word.
func (f *file) readHeader() (latest header, _ error) {
	data := make([]byte, binary.Size(latest))
	for range 2 {
		err := f.read(data, int64(latest.PageSize))
		h, ok := parseHeader(data)
		if err != nil || !ok {
			return h, cmp.Or(err, damaged("a header fails its checksum"))
		} else if h.TxID >= latest.TxID {
			latest = h
		}
	}
	return latest, nil
}

func (f *file) hasChanged() bool {
	now, _ := f.readHeader()
	return now != f.header
}

func (f *file) verifyStart() (err error) {
	f.header, err = f.readHeader()
	if err == nil {
		err = f.read(make([]byte, 1), f.offset(f.Pages)-1)
	}
	if err == nil {
		err = f.verifyFreelist()
	}
	if err != nil {
		return err
	}
	f.unverified, err = f.readBuckets()
	if err != nil || f.TxID <= 1 { // nothing was ever written
		return err
	}
	isMissing := func(name string) bool { return f.unverified[name] == nil }
	isFormat1, isFormat2 := !slices.ContainsFunc(format1Buckets, isMissing), !slices.ContainsFunc(allBuckets, isMissing)
	for _, name := range startBuckets {
		err = cmp.Or(err, f.verifyBucket(name))
	}
	f.isCurrent = f.format == Format && isMissing(oldTasksBucket)
	if f.format > Format {
		return fmt.Errorf("%w: it has format %d, and this version reads up to %d", ErrNewer, f.format, Format)
	} else if f.format == 1 && isFormat1 || f.format == 2 && isFormat2 {
		return err
	}
	return cmp.Or(err, damaged("it is not laid out as a journal"))
}

// readBuckets verifies the root, and returns the buckets in it by name.
func (f *file) readBuckets() (map[string][]byte, error) {
	buckets := map[string][]byte{}
	err := f.walk(f.Root[:], nil, bucketValues, func(name, bucket []byte) error {
		buckets[string(name)] = bytes.Clone(bucket)
		return nil
	})
	return buckets, err
}

func (f *file) verifyRest() error {
	for name := range f.unverified {
		if err := f.verifyBucket(name); err != nil {
			return err
		}
	}
	if f.idSum != 0 || slices.Contains(f.used[2:], false) {
		return damaged("some tasks or pages are missing")
	}
	return nil
}

// verifyBucket leaves the checksums of finished tasks and of texts to whoever reads them, so a bad one stops no other.
func (f *file) verifyBucket(name string) error {
	bucket, salt, values := f.unverified[name], []byte(name), uint32(plainValues)
	if bucket == nil {
		return nil
	} else if name == bodiesBucket {
		values = bucketValues
	}
	delete(f.unverified, name)
	return f.walk(bucket, nil, values, func(key, value []byte) (err error) {
		switch {
		case name == metaBucket && string(key) == "format":
			f.format, _ = strconv.Atoi(string(value))
		case name == bodiesBucket:
			f.idSum -= uint64(idOf(key))
			err = f.walk(value, nil, plainValues, nil)
		case name == finishedBucket, name == unfinishedBucket, name == oldTasksBucket:
			f.idSum += uint64(idOf(key))
		case !slices.Contains(format1Buckets, name):
			_, err = unseal(salt, key, value)
		}
		return err
	})
}

// claim notes that pages are used, which each may be only once.
func (f *file) claim(first, count uint64) error {
	if first < 2 || first >= f.Pages || count > f.Pages-first || slices.Contains(f.used[first:first+count], true) {
		return damaged("page %d is out of place", first)
	}
	for id := range count {
		f.used[first+id] = true
	}
	return nil
}

func (f *file) verifyFreelist() error {
	f.used = make([]bool, f.Pages)
	page := make([]byte, headerSize+8)
	if err := f.read(page, f.offset(f.Freelist)); err != nil {
		return err
	}
	start, count, pages := int64(headerSize), uint64(native.Uint16(page[10:])), 1+uint64(native.Uint32(page[12:]))
	if count == 0xFFFF { // too many for the header
		start, count = start+8, native.Uint64(page[headerSize:])
	}
	if native.Uint64(page) != f.Freelist || native.Uint16(page[8:]) != freelistPage || count > f.Pages {
		return damaged("the list of free pages is malformed")
	}
	ids := make([]byte, 8*count)
	err := cmp.Or(f.claim(f.Freelist, pages), f.read(ids, f.offset(f.Freelist)+start))
	for id := range slices.Chunk(ids, 8) {
		err = cmp.Or(err, f.claim(native.Uint64(id), 1))
	}
	return err
}

// walk verifies a bucket, or the part of one that a branch points at under firstKey, and visits its entries.
// Without visit it reads only the first page of a long text.
func (f *file) walk(bucket, firstKey []byte, values uint32, visit func(key, value []byte) error) error {
	id, page := native.Uint64(bucket), bucket[min(len(bucket), bucketSize):]
	if id != 0 {
		if len(page) > 0 || id >= f.Pages {
			return damaged("page %d is out of place", id)
		}
		buffer := f.buffers.Get().(*[]byte)
		defer f.buffers.Put(buffer)
		page = *buffer
		if err := f.read(page, f.offset(id)); err != nil {
			return err
		}
	}
	size, isBranch := measure(page, values), native.Uint16(page[8:]) == branchPage
	pages := 1 + uint64(native.Uint32(page[12:]))
	fits := size > f.offset(pages-1) && size <= f.offset(pages) && (id != 0 || size == int64(len(page)))
	if native.Uint64(page) != id || !fits {
		return damaged("page %d is malformed", id)
	}
	var err error
	if id != 0 {
		err = f.claim(id, pages)
	}
	if err != nil || visit == nil && !isBranch {
		return err
	}
	if pages > 1 {
		page = make([]byte, size)
		err = f.read(page, f.offset(id))
	}
	for i := 0; err == nil && i < int(native.Uint16(page[10:])); i++ {
		start, middle, end := element(page, i)
		key, at := page[start:middle], headerSize+i*elementSize
		switch {
		case i == 0 && firstKey != nil && !bytes.Equal(key, firstKey):
			err = damaged("page %d is out of order", id)
		case isBranch:
			err = f.walk(page[at+8:at+16], key, values, visit)
		default:
			err = visit(key, page[middle:end])
		}
	}
	return err
}

// element says where in a page its ith key starts, where that ends and the value starts, and where the value ends.
func element(page []byte, i int) (start, middle, end int64) {
	at := headerSize + i*elementSize
	field := func(n int) int64 { return int64(native.Uint32(page[at+4*n:])) }
	if native.Uint16(page[8:]) == branchPage {
		start = int64(at) + field(0)
		return start, start + field(1), start + field(1)
	}
	start = int64(at) + field(1)
	return start, start + field(2), start + field(2) + field(3)
}

// measure returns how many bytes a branch or a leaf takes, or 0 if its header and its elements do not agree.
func measure(page []byte, values uint32) int64 {
	kind, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	size := int64(headerSize + count*elementSize)
	lostCount := count == 0 && len(page) >= headerSize+8 && native.Uint64(page[headerSize:]) != 0
	if kind != branchPage && kind != leafPage || size > int64(len(page)) || lostCount {
		return 0
	}
	for i := range count {
		start, _, end := element(page, i)
		if start != size || kind == leafPage && native.Uint32(page[headerSize+i*elementSize:]) != values {
			return 0
		}
		size = end
	}
	return size
}

package chrome

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/andybalholm/brotli"
)

// maxProtocol bounds the description, which has about 1.5 MB.
const maxProtocol = 16 << 20

// Protocol returns the description of CDP that this Chrome would serve at /json/protocol. No command asks for it,
// and there is no port, so it is read from the resource packs that Chrome is installed with.
func (b *Browser) Protocol() ([]byte, error) {
	for _, path := range b.resourcePacks() {
		if description := protocolInFile(path); description != nil {
			return description, nil
		}
	}
	return nil, fmt.Errorf("no resource pack of %s holds a description of the protocol", b.version.Product)
}

func (b *Browser) resourcePacks() (paths []string) {
	// What was started may be a script. On Linux the process tells where the real program is.
	for _, program := range []string{fmt.Sprintf("/proc/%d/exe", b.PID()), b.cmd.Path} {
		program, err := filepath.EvalSymlinks(program)
		if err != nil {
			continue
		}
		dir := filepath.Dir(program)
		for _, pattern := range []string{
			dir + "/headless_lib_*.pak", dir + "/resources.pak", dir + "/../Frameworks/*.framework/Resources/resources.pak",
			// Debian's script for the headless shell stays as the parent of the real program.
			dir + "/../lib/chromium/resources.pak",
		} {
			found, _ := filepath.Glob(pattern) // an odd directory name finds nothing
			paths = append(paths, found...)
		}
	}
	return paths
}

func protocolInFile(path string) []byte {
	pack, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer pack.Close()
	return protocolInPack(pack)
}

// protocolInPack finds the description in a pack of format 5, or returns nil. Its id differs between builds, so it
// is known by how it begins.
func protocolInPack(pack io.ReaderAt) []byte {
	var header struct {
		Version, Encoding  uint32
		Resources, Aliases uint16
	}
	table := io.NewSectionReader(pack, 0, 1<<20)
	if binary.Read(table, binary.LittleEndian, &header) != nil || header.Version != 5 {
		return nil
	}
	// A last entry marks where the last resource ends.
	entries := make([]struct {
		ID     uint16
		Offset uint32
	}, int(header.Resources)+1)
	if binary.Read(table, binary.LittleEndian, entries) != nil {
		return nil
	}
	const leastSize = 32 << 10 // spares unpacking the thousands of small ones
	for i := range int(header.Resources) {
		start, end := int64(entries[i].Offset), int64(entries[i+1].Offset)
		if end-start < leastSize {
			continue
		}
		if description := asProtocol(unpack(io.NewSectionReader(pack, start, end-start))); description != nil {
			return description
		}
	}
	return nil
}

// unpack undoes a resource's compression, which its first two bytes name.
func unpack(resource *io.SectionReader) io.Reader {
	var mark [2]byte
	_, _ = resource.ReadAt(mark[:], 0) // if this fails, so does the caller's read
	switch mark {
	case [2]byte{0x1e, 0x9b}:
		const markAndSize = 8
		return brotli.NewReader(io.NewSectionReader(resource, markAndSize, resource.Size()-markAndSize))
	case [2]byte{0x1f, 0x8b}:
		if unzipped, err := gzip.NewReader(resource); err == nil {
			return unzipped
		}
	}
	return resource
}

var protocolStart = regexp.MustCompile(`^\s*\{\s*("version":\s*\{[^}]*\},\s*)?"domains":\s*\[`)

// asProtocol returns a resource as compact JSON if it is the description, and else nil.
func asProtocol(resource io.Reader) []byte {
	start := make([]byte, 256)
	if _, err := io.ReadFull(resource, start); err != nil || !protocolStart.Match(start) {
		return nil
	}
	rest, err := io.ReadAll(io.LimitReader(resource, maxProtocol))
	var compact bytes.Buffer
	if err != nil || json.Compact(&compact, append(start, rest...)) != nil {
		return nil
	}
	return compact.Bytes()
}

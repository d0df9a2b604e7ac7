package synth

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
)

// RPM returns a binary package of the given files, with an uncompressed payload and only the tags that a reader needs.
func RPM(files map[string][]byte) []byte {
	var payload []byte
	add := func(name string, content []byte) {
		payload = fmt.Appendf(payload, "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00", 0, 0o100644, 0, 1, 0, len(content), 0, len(name)+1, 0, name)
		payload = append(pad(payload, 4), content...)
		payload = pad(payload, 4)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		add(name, files[name])
	}
	add("TRAILER!!!", nil)

	const sourceRPM, payloadDigest = 1044, 5092
	lead := append([]byte("\xed\xab\xee\xdb"), make([]byte, 92)...)
	main := rpmHeader(map[uint32]string{sourceRPM: "x.src.rpm", payloadDigest: fmt.Sprintf("%x", sha256.Sum256(payload))})
	return slices.Concat(lead, pad(rpmHeader(map[uint32]string{1: "odd"}), 8), main, payload)
}

func pad(data []byte, to int) []byte { return append(data, make([]byte, -len(data)&(to-1))...) }

func rpmHeader(tags map[uint32]string) []byte {
	const typeString = 6
	var index, store []byte
	for _, tag := range slices.Sorted(maps.Keys(tags)) {
		index, _ = binary.Append(index, binary.BigEndian, []uint32{tag, typeString, uint32(len(store)), 1})
		store = append(store, tags[tag]+"\x00"...)
	}
	intro, _ := binary.Append(nil, binary.BigEndian, []uint32{0x8eade801, 0, uint32(len(tags)), uint32(len(store))})
	return slices.Concat(intro, index, store)
}

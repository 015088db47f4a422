package abi

import (
	"bytes"
	"maps"
	"slices"
	"unsafe"

	"kubewright.dev/sdk/internal/contract"
)

// The host puts its answers in memory that it gets from realloc. That may not call the host, as the garbage collector
// would for the time, so it draws on an arena outside Go's heap. Each answer is copied out, and the arena used again.
var arena struct{ floor, next, end uintptr }

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:wasmexport cabi_realloc
func realloc(old unsafe.Pointer, oldSize, align, size uintptr) unsafe.Pointer {
	start := (arena.next + align - 1) &^ (align - 1)
	if arena.end == 0 || start+size > arena.end {
		// A region that is left stays unused, so each is larger by half than what it must hold.
		reserveArena(size + size/2 + (arena.end-arena.floor)/2)
		start = arena.floor
	}
	arena.next = start + size
	fresh := unsafe.Add(nil, start)
	copy(unsafe.Slice((*byte)(fresh), size), unsafe.Slice((*byte)(old), oldSize))
	return fresh
}

func reserveArena(size uintptr) {
	size = max(size, 256<<10)
	start := uintptr(sbrk(size))
	if start == 0 {
		panic("out of memory")
	}
	arena.floor, arena.next, arena.end = start, start, start+size
}

// keepArena keeps what the arena holds now for the rest of the call.
func keepArena() { arena.floor = arena.next }

func releaseArena() { arena.next = arena.floor }

// words is a value in the canonical ABI's layout. Every type that crosses in memory is aligned to four bytes.
type words []uint32

// result receives what an import returns.
var result [8]uint32

func resultArea() unsafe.Pointer { return unsafe.Pointer(&result) }

// tag is the case of an enum, option, variant or result. The bytes after the first are padding.
func (w words) tag() uint8 { return uint8(w[0]) }

func (w words) view() []byte { return unsafe.Slice((*byte)(unsafe.Add(nil, w[0])), w[1]) }

func (w words) bytes() []byte { return bytes.Clone(w.view()) }

func (w words) string() string { return string(w.view()) }

func (w words) optionalString() string {
	if w.tag() == 0 {
		return ""
	}
	return w[1:].string()
}

func (w words) kind() contract.Kind {
	return contract.Kind{APIVersion: w.string(), Kind: w[2:].string()}
}

func (w words) key() contract.Key {
	return contract.Key{Namespace: w.optionalString(), Name: w[3:].string()}
}

// liftList reads a list whose elements take size words each.
func liftList[T any](w words, size int, lift func(words) T) []T {
	var list []T
	for element := range slices.Chunk(unsafe.Slice((*uint32)(unsafe.Add(nil, w[0])), int(w[1])*size), size) {
		list = append(list, lift(element))
	}
	return list
}

// lent keeps on the heap, and alive, whatever the host knows only by its address. A stack may move.
var lent = make([]unsafe.Pointer, 0, 256)

func lend(pointer unsafe.Pointer) uint32 {
	lent = append(lent, pointer)
	return uint32(uintptr(pointer))
}

func (w words) address() uint32 { return lend(unsafe.Pointer(unsafe.SliceData(w))) }

func lowerString(text string) words {
	return words{lend(unsafe.Pointer(unsafe.StringData(text))), uint32(len(text))}
}

func lowerList[T any](list []T, lower func(T) words) (address, length uint32) {
	all := make(words, 0, 2*len(list))
	for _, element := range list {
		all = append(all, lower(element)...)
	}
	return all.address(), uint32(len(list))
}

func pair(address, length uint32) words { return words{address, length} }

func lowerStrings(list []string) (address, length uint32) {
	lend(unsafe.Pointer(unsafe.SliceData(list)))
	return appendStrings(make(words, 0, 2*len(list)), list).address(), uint32(len(list))
}

// lowerPaths is lowerList with one allocation, because every read lowers its projection.
func lowerPaths(paths []contract.Path) (address, length uint32) {
	lend(unsafe.Pointer(unsafe.SliceData(paths)))
	size := 2 * len(paths)
	for _, path := range paths {
		size += 2 * len(path)
	}
	// The segments follow the list of paths.
	all := make(words, 2*len(paths), size)
	address = all.address()
	for i, path := range paths {
		all[2*i], all[2*i+1] = address+4*uint32(len(all)), uint32(len(path))
		all = appendStrings(all, path)
	}
	return address, uint32(len(paths))
}

// appendStrings lowers strings that the caller has lent.
func appendStrings(all words, list []string) words {
	for _, text := range list {
		all = append(all, uint32(uintptr(unsafe.Pointer(unsafe.StringData(text)))), uint32(len(text)))
	}
	return all
}

func lowerSelector(selector []contract.Requirement) (address, length uint32) {
	return lowerList(selector, func(term contract.Requirement) words {
		return slices.Concat(lowerString(term.Key), words{uint32(term.Operator)}, pair(lowerStrings(term.Values)))
	})
}

func lowerLabels(labels map[string]string) (address, length uint32) {
	return lowerList(slices.Sorted(maps.Keys(labels)), func(key string) words {
		return append(lowerString(key), lowerString(labels[key])...)
	})
}

// text passes JSON to an import, which takes a list of bytes as it takes a string.
func text(json []byte) string { return unsafe.String(unsafe.SliceData(json), len(json)) }

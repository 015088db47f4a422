package abi

import (
	"fmt"
	"runtime"
)

// prepareRuntime leaves Go's runtime ready for work, since whatever it still has to do, every call does again.
func prepareRuntime() {
	// A snapshot that is close to its next collection would make every call pay for one.
	runtime.GC()
	// A collection also shrinks the stack, and empties the allocator's caches and every sync.Pool.
	growStack(0)
	fillAllocatorCaches()
	sink = fmt.Sprint(0)
}

// sink keeps the compiler from leaving out an allocation.
var sink any

//go:noinline
func growStack(at int) byte {
	var frame [48 << 10]byte
	frame[at] = 1
	return frame[len(frame)-1-at]
}

// fillAllocatorCaches takes a span for each small size class, both with pointers and without.
func fillAllocatorCaches() {
	for words := 1; words <= 256; words += 1 + words/16 {
		sink = &make([]uint64, words)[0]
		sink = &make([]*byte, words)[0]
	}
}

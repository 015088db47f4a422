package abi

import (
	oldrand "math/rand"
	"math/rand/v2"
	"sync"
	"unsafe"

	kuberand "k8s.io/apimachinery/pkg/util/rand"
)

// The snapshot holds the state of the runtime's generator, which serves math/rand and the order of maps. Go has no way
// to seed it again but through these internals, so checkSeeding fails the build on a Go in which they have changed.

//go:linkname globalRand runtime.globalRand
var globalRand struct {
	lock  uintptr
	seed  [32]byte
	state byte
}

//go:linkname m0 runtime.m0
var m0 byte

//go:linkname initState internal/chacha8rand.(*State).Init
func initState(state unsafe.Pointer, seed [32]byte)

//go:linkname mrandinit runtime.mrandinit
func mrandinit(m unsafe.Pointer)

// Kubernetes' generator takes long to seed, so it is replaced by one that draws on the runtime's.
//
//go:linkname kubeRand k8s.io/apimachinery/pkg/util/rand.rng
var kubeRand struct {
	lock      sync.Mutex
	generator *oldrand.Rand
}

var onTheRuntime = oldrand.New(runtimeSource{})

type runtimeSource struct{}

func (runtimeSource) Int63() int64 { return rand.Int64() }

// Seed is never called: Kubernetes' Seed makes a new generator.
func (runtimeSource) Seed(int64) {}

//go:wasmimport wasi_snapshot_preview1 random_get
func randomGet(buffer unsafe.Pointer, length uint32) uint32

func seedGenerators(seed [32]byte) {
	initState(unsafe.Pointer(&globalRand.state), seed)
	mrandinit(unsafe.Pointer(&m0))
	kubeRand.generator = onTheRuntime
}

func checkSeeding() {
	for name, generator := range map[string]func() int{"math/rand": rand.Int, "Kubernetes' util/rand": kuberand.Int} {
		draw := func(seed byte) int {
			seedGenerators([32]byte{seed})
			return generator()
		}
		if first, other, again := draw(1), draw(2), draw(1); first != again || first == other {
			panic("the Kubewright SDK cannot seed this version of " + name)
		}
	}
	// Initialisers that run later must not get a seed that everyone knows.
	reseed()
}

var freshSeed [32]byte

// reseed gives the shared generators a fresh seed. crypto/rand asks the host each time, and needs none.
func reseed() {
	if randomGet(unsafe.Pointer(&freshSeed), uint32(len(freshSeed))) != 0 {
		panic("the host gave no random bytes")
	}
	seedGenerators(freshSeed)
}

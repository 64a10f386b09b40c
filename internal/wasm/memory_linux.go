//go:build amd64 || arm64

package wasm

import (
	"bytes"
	"os"
	"runtime"
	"unsafe"

	"github.com/tetratelabs/wazero/experimental"
	"golang.org/x/sys/unix"
)

// pages is the content of an image's memory, without the zeros at its end.
type pages struct {
	bytes []byte
	file  *os.File // the same bytes in memory, which instances map copy-on-write; nil if the system refuses
}

func newPages(content []byte) *pages {
	p := &pages{bytes: bytes.Clone(content)}
	fd, err := unix.MemfdCreate("tickmesh-module", unix.MFD_CLOEXEC)
	if err != nil {
		return p
	}
	file := os.NewFile(uintptr(fd), "module")
	if _, err := file.Write(content); err != nil {
		file.Close()
		return p
	}
	p.file = file
	return p
}

// mappedMemory reserves the addresses of an instance's largest memory. Only the pages that it writes take
// room, it grows without being copied, and it does not inflate the garbage collector's target.
type mappedMemory struct{ bytes []byte }

// allocate returns the memory of a new instance, which is empty if the image is nil. It falls back on the heap
// where addresses or mappings are limited.
func (im *image) allocate(most uint64) experimental.LinearMemory {
	const access = unix.PROT_READ | unix.PROT_WRITE
	p := &pages{}
	if im != nil {
		p = im.memory
	}
	b, err := unix.Mmap(-1, 0, int(most), access, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return &heapMemory{bytes.Clone(p.bytes)}
	}
	m := &mappedMemory{b}
	_ = unix.Madvise(b, unix.MADV_NOHUGEPAGE) // it fails only where there are no huge pages
	if p.file == nil || len(p.bytes) == 0 {
		copy(b, p.bytes)
		return m
	}
	defer runtime.KeepAlive(p.file)
	_, err = unix.MmapPtr(int(p.file.Fd()), 0, unsafe.Pointer(&b[0]), uintptr(len(p.bytes)), access, unix.MAP_PRIVATE|unix.MAP_FIXED)
	if err != nil {
		m.Free()
		return &heapMemory{bytes.Clone(p.bytes)}
	}
	return m
}

func (m *mappedMemory) Reallocate(size uint64) []byte { return m.bytes[:size:size] }

func (m *mappedMemory) Free() {
	if m.bytes != nil {
		_ = unix.Munmap(m.bytes) // it was mapped, so this cannot fail
		m.bytes = nil
	}
}

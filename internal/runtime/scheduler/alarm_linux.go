package scheduler

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// backstop is how long after its time a Go timer ends a sleep. A process whose cores are all busy
// looks at its timers more often than at its descriptors.
const backstop = 2 * time.Millisecond

// An Alarm sleeps on a timer descriptor. On Linux, Go's own timers wait in whole milliseconds: they
// wake once too early, and then up to a millisecond late, which every command would wait for.
type Alarm struct {
	file  *os.File // nil if there is no descriptor to be had
	raw   syscall.RawConn
	after unix.ItimerSpec
	armed bool
	ready func(fd uintptr) bool
}

// NewAlarm makes an Alarm for one goroutine.
func NewAlarm() *Alarm {
	a := new(Alarm)
	if fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err == nil {
		a.file, a.ready = os.NewFile(uintptr(fd), "timer"), a.arm
		a.raw, _ = a.file.SyscallConn() // it fails only for a nil file
	}
	return a
}

// arm is called before the wait and after it. Setting the timer clears it, so it is never read.
func (a *Alarm) arm(fd uintptr) (over bool) {
	if a.armed {
		return true
	}
	a.armed = true
	// A call that the scheduler is told of would wake its monitor thread.
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, fd, 0, uintptr(unsafe.Pointer(&a.after)), 0, 0, 0)
	return false
}

// Sleep is as time.Sleep.
func (a *Alarm) Sleep(d time.Duration) {
	if a.file.SetReadDeadline(time.Now().Add(d+backstop)) != nil {
		time.Sleep(d)
		return
	}
	a.after.Value, a.armed = unix.NsecToTimespec(int64(d)), false
	_ = a.raw.Read(a.ready) // its error is the backstop
}

// Close frees the descriptor.
func (a *Alarm) Close() { _ = a.file.Close() }

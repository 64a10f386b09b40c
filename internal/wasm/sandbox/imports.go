package sandbox

import (
	"slices"
	"strings"
)

// A standIn is the function that takes the place of an import.
type standIn struct {
	signature
	anyParams bool
	body      func(*module) buffer // the locals and the code
}

func (s standIn) fits(t signature) bool {
	return s.results == t.results && (s.anyParams || s.params == t.params)
}

// withoutFiles are the WASI functions that need a file, of which there are none.
var withoutFiles = strings.Fields(`fd_advise fd_allocate fd_close fd_datasync fd_fdstat_get fd_fdstat_set_flags
	fd_fdstat_set_rights fd_filestat_get fd_filestat_set_size fd_filestat_set_times fd_pread fd_prestat_dir_name
	fd_prestat_get fd_pwrite fd_read fd_readdir fd_renumber fd_seek fd_sync fd_tell path_create_directory
	path_filestat_get path_filestat_set_times path_link path_open path_readlink path_remove_directory path_rename
	path_symlink path_unlink_file`)

func findStandIn(from, name string) (standIn, bool) {
	const (
		success, badFile = 0, 8
		now              = 1_000_000_000 // Go's runtime refuses a clock at zero
	)
	fixed := func(params string, b buffer) standIn {
		return standIn{signature: signature{params, ints(1)}, body: func(*module) buffer { return buffer{0}.op(b...) }}
	}
	if from == "tickmesh" && name == "log" {
		return standIn{signature: signature{params: ints(2)}, body: func(m *module) buffer {
			return m.check(m.charge(buffer{0}, hostCost)).get(0).get(1).with(opCall, logFunction)
		}}, true
	}
	if from != "wasi_snapshot_preview1" {
		return standIn{}, false
	}
	switch name {
	case "fd_write":
		return standIn{signature: signature{ints(4), ints(1)}, body: (*module).fdWrite}, true
	case "random_get":
		return standIn{signature: signature{ints(2), ints(1)}, body: func(m *module) buffer {
			return buffer{0}.get(0).i32(0x5A).get(1).with(opCall, m.helper(helperFill)).i32(success)
		}}, true
	case "clock_time_get":
		return fixed(string([]byte{i32, i64, i32}), buffer{}.get(2).i64(now).op(opI64Store, 0, 0).i32(success)), true
	case "args_sizes_get", "environ_sizes_get":
		return fixed(ints(2), buffer{}.get(0).i32(0).op(opI32Store, 0, 0).get(1).i32(0).op(opI32Store, 0, 0).i32(success)), true
	case "args_get", "environ_get":
		return fixed(ints(2), buffer{}.i32(success)), true
	case "sched_yield":
		return fixed("", buffer{}.i32(success)), true
	case "poll_oneoff": // Go sleeps before it prints a panic
		return fixed(ints(4), buffer{}.get(3).i32(0).op(opI32Store, 0, 0).i32(success)), true
	case "proc_exit":
		return standIn{signature: signature{params: ints(1)}, body: func(*module) buffer { return buffer{0, opUnreachable} }}, true
	}
	s := fixed("", buffer{}.i32(badFile))
	s.anyParams = true
	return s, slices.Contains(withoutFiles, name)
}

// fdWrite logs each buffer of a list, whatever the file.
func (m *module) fdWrite() buffer {
	const next, count, result, total = 1, 2, 3, 4
	b := buffer{1, 1, i32}.op(opBlock, void, opLoop, void).get(count).op(opI32Eqz, opBrIf, 1)
	b = m.check(m.charge(b, hostCost))
	b = b.get(next).op(opI32Load, 0, 0).get(next).op(opI32Load, 0, 4).with(opCall, logFunction)
	b = b.get(total).get(next).op(opI32Load, 0, 4, opI32Add).with(opLocalSet, total)
	b = b.add(next, 8).add(count, -1).op(opBr, 0, opEnd, opEnd)
	return b.get(result).get(total).op(opI32Store, 0, 0).i32(0)
}

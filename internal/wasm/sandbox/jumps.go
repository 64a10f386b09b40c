package sandbox

import "bytes"

// A dispatch is a loop that begins with a switch on a local. Go's compiler makes every function one, and jumps by
// setting the local and restarting the loop. A jump forward can go straight to its case, which is several times
// faster, and needs no check of the work.
type dispatch struct {
	loop  int // its index in the open blocks
	local int
	cases []int // the block of each, with the default last
	open  int   // the blocks from this index on have ended
}

// An assignment is a constant that the last two instructions have put in a local.
type assignment struct {
	local int
	value int64
	to    int // where that code ends
}

// noteSwitch looks at a br_table that is about to be written.
func (f *function) noteSwitch(selector operand, depths []int) {
	last := len(f.blocks) - 1
	loop := f.lastLoop
	if selector.form != localForm || selector.from == selector.to || selector.to != len(f.code) || loop.index > last ||
		selector.from-loop.at != 2*(1+last-loop.index) {
		return
	}
	want := append([]byte{opLoop, void}, bytes.Repeat([]byte{opBlock, void}, last-loop.index)...)
	if !bytes.Equal(f.code[loop.at:selector.from], want) {
		return
	}
	f.dispatch = dispatch{loop: loop.index, local: selector.local, open: len(f.blocks)}
	for _, depth := range depths {
		f.dispatch.cases = append(f.dispatch.cases, last-depth)
	}
}

// shortcut returns the label that a br to some depth can take instead.
func (f *function) shortcut(depth int) int {
	d, a, last := &f.dispatch, f.assigned, len(f.blocks)-1
	if len(d.cases) == 0 || last-depth != d.loop || a.to != len(f.code) || a.local != d.local || a.value < 0 {
		return depth
	}
	if target := d.cases[min(a.value, int64(len(d.cases)-1))]; target > d.loop && target < d.open {
		return last - target
	}
	return depth
}

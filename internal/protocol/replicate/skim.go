package replicate

// Skim acknowledges an update as Decode would, and reads only its header. It is for a client that
// is there to be a load: the sender does all its work, and the receiver next to none. Once a
// Receiver has skimmed, it holds nothing to decode against.
func (r *Receiver) Skim(update []byte) error {
	h, err := readHeader(&reader{in: update})
	if err != nil {
		return err
	}
	ahead := h.number - r.number
	if r.started && int16(ahead) <= 0 {
		return nil
	}
	if h.whole && (!r.started || h.back <= ahead) {
		ahead = h.back
	}
	r.missed = (r.missed<<ahead | (1<<(ahead-1) - 1)) & (1<<(h.back-1) - 1)
	r.started, r.number, r.held, r.free = true, h.number, nil, nil
	r.ack = ackValid | uint64(h.number)<<ackNumberShift | r.missed<<ackMissedShift
	return nil
}

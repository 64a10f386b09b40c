package replicate

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

const (
	defaultHeartbeat = time.Second
	maxHeartbeat     = 127 // ticks; a record coasts for two, which must fit a byte
	// lossMemory is for how many updates after a loss each change is sent twice. The second copy
	// saves a round trip, and a clean link does not pay for it.
	lossMemory = 50
)

// Sender makes the updates for one player.
type Sender struct {
	reckoning game.Reckoning
	heartbeat uint8 // ticks
	stats     Stats
	focus     Focus
	globals   extras
	noExtras  bool

	need    int // see Need
	blocked int // updates in a row that have had a need

	number   uint64 // of the last update
	tick     game.Tick
	start    uint64 // the number before the first update of the current whole state
	base     uint64 // the newest acknowledged, or start
	baseHash uint32
	ticks    [Window + 1]game.Tick // of the updates from base on, by number
	lossy    int                   // updates until a loss is forgotten

	slots  []slot   // by ID
	flight []change // what the updates after base carried, oldest first
	work   *Workspace
}

// Stats counts what a Sender has done.
type Stats struct {
	Updates  uint64
	Entities uint64 // records in them, repeats and removals included
	Bytes    uint64
	Restarts uint64 // times that it has gone back to a whole state
}

type change struct {
	key, number uint64
	record      *shared
}

// NewSender returns a sender for a match with this game's Reckoning and length of tick.
func NewSender(r game.Reckoning, tick time.Duration) *Sender {
	return &Sender{reckoning: r, heartbeat: heartbeatOf(r, tick), work: new(Workspace)}
}

// Use has the calls from now on work in w, and not in the sender's own. Nobody else may use w during one of them.
func (s *Sender) Use(w *Workspace) { s.work = w }

func heartbeatOf(r game.Reckoning, tick time.Duration) uint8 {
	return uint8(min(max(cmp.Or(r.Heartbeat, defaultHeartbeat)/max(tick, 1), 1), maxHeartbeat))
}

// Reckoning returns the game's settings that the sender goes by.
func (s *Sender) Reckoning() game.Reckoning { return s.reckoning }

// Retime is Reset for a player who has gone to another zone, or whose match has been upgraded.
func (s *Sender) Retime(r game.Reckoning, tick time.Duration) {
	s.reckoning, s.heartbeat = r, heartbeatOf(r, tick)
	s.Reset()
}

// Focus spares a player the news of what is far away: an entity that the player has already, and that
// is further than Near from Centre, is only looked at in one update in Every.
type Focus struct {
	Centre game.Vec
	Near   int32
	Every  uint64
}

// SetFocus applies to the updates from now on.
func (s *Sender) SetFocus(f Focus) {
	f.Every = min(f.Every, uint64(s.heartbeat)/2) // so that no record coasts past its limit
	s.focus = f
}

// SetGlobals applies to the updates from now on. They must pass game.CheckGlobals.
func (s *Sender) SetGlobals(g game.Globals) { s.globals.more, s.globals.text = g.Fields, g.Text }

// OmitExtras is for a receiver that cannot read them. Call it before the first update.
func (s *Sender) OmitExtras() { s.noExtras = true }

// Need returns 0 if the last update had room for the avatar and for what had waited longest. Otherwise it
// returns a budget to save up for, of at most MaxUpdate.
func (s *Sender) Need() int { return s.need }

// Stats returns the counts so far.
func (s *Sender) Stats() Stats { return s.stats }

// Reset makes the next update the start of a whole state. The receiver needs no notice.
func (s *Sender) Reset() {
	s.start, s.base, s.baseHash = s.number, s.number, 0
	for i := range s.slots {
		s.work.replace(&s.slots[i].acked, nil)
		s.work.replace(&s.slots[i].sent, nil)
	}
	for i := range s.flight {
		s.work.replace(&s.flight[i].record, nil)
	}
	s.slots, s.flight = s.slots[:0], s.flight[:0]
	s.stats.Restarts++
}

// Ack takes all 64 bits of a Receiver's Ack. An old, repeated or impossible one is ignored, and a
// false one can only spoil that player's own picture.
func (s *Sender) Ack(ack uint64) {
	back := uint64(uint16(s.number) - uint16(ack>>ackNumberShift))
	if ack&ackValid == 0 || back >= s.number-s.base {
		return
	}
	if ack&ackWantWhole != 0 {
		s.Reset()
		return
	}
	s.base = s.number - back
	missed := ack >> ackMissedShift << 1 // bit n is for the update n before base
	done := 0
	for ; done < len(s.flight) && s.flight[done].number <= s.base; done++ {
		c := &s.flight[done]
		if sl := s.slot(c.key); missed>>(s.base-c.number)&1 == 0 {
			s.baseHash += c.record.hash() - sl.acked.hash()
			s.work.replace(&sl.acked, c.record)
			sl.unsure = sl.unsure && c.number < sl.changedIn
		} else {
			sl.lost = sl.lost || c.number == sl.sentIn
			s.lossy = lossMemory
			s.work.replace(&c.record, nil)
		}
	}
	s.flight = slices.Delete(s.flight, 0, done)
}

// slot finds that of a change in flight, which always has one.
func (s *Sender) slot(key uint64) *slot {
	return &s.slots[sort.Search(len(s.slots), func(i int) bool { return s.slots[i].key >= key })]
}

// Append appends the next update, of at most budget bytes, for the player in a seat, or for a
// spectator if that is game.Nobody. The table must pass game.CheckView, and is not kept. The extras
// are in rising order of ID, and may include other entities'. The tick may repeat, skip or go back.
//
// What does not fit waits, and gains priority. Nothing starves if the budget is at least
// Need. Under 16 bytes, nothing is appended.
func (s *Sender) Append(dst []byte, tick game.Tick, table []game.Entity, seat game.Seat, budget int, extras ...game.Extras) []byte {
	if budget < maxHeaderBytes {
		return dst
	}
	if s.number-s.base >= Window || tick < s.tick {
		s.Reset()
	}
	s.number++
	s.tick, s.ticks[s.number%(Window+1)] = tick, tick
	s.lossy = max(s.lossy-1, 0)
	if s.noExtras {
		extras = nil
	}
	s.survey(table, extras, seat)

	header := writer{out: dst}
	s.writeHeader(&header)
	limit := 8*(len(dst)+budget) - trailerBits
	// The trial goes to scratch, so that dst is never written past the budget.
	trial := writer{out: s.work.scratch[:0]}
	if s.writeRecords(&trial, limit-header.len()) && (!s.work.pickedExtras || s.extrasBits(s.work.picked) <= limit-header.len()-trial.len()) {
		s.need, s.blocked = 0, 0
	} else {
		s.work.scratch = trial.out
		s.choose(limit-header.len(), budget)
		trial = writer{out: s.work.scratch[:0]}
		s.writeRecords(&trial, limit)
	}
	s.work.scratch = trial.out
	w := header
	w.append(&trial)
	w.golomb(0, 3)
	w.bits(uint64(s.commit()+uint32(tick)), 32)
	if s.work.pickedExtras {
		writeExtras(&w, s.work.picked)
	}
	out := w.finish()
	s.stats.Updates++
	s.stats.Entities += uint64(len(s.work.picked))
	s.stats.Bytes += uint64(len(out) - len(dst))
	return out
}

func (s *Sender) maxAge() uint8 { return 2 * s.heartbeat }

// whole reports whether nothing of the current whole state is acknowledged yet.
func (s *Sender) whole() bool { return s.base == s.start }

func (s *Sender) writeHeader(w *writer) {
	w.bits(uint64(uint16(s.number)), 16)
	w.golomb(s.number-s.base-1, 2)
	w.flag(s.whole())
	if s.whole() {
		w.bits(version, 4)
		w.bits(uint64(s.maxAge()), 8)
		w.bits(uint64(s.tick), 32)
	} else {
		w.golomb(uint64(s.tick-s.ticks[s.base%(Window+1)]), 2)
	}
}

// writeRecords writes the picked slots, and gives up once they pass a number of bits.
func (s *Sender) writeRecords(w *writer, room int) bool {
	var after uint64 // the last ID, plus 1
	for _, sl := range s.work.picked {
		s.writeSlot(w, sl, after)
		if w.len() > room {
			return false
		}
		after = sl.key + 1
	}
	return true
}

func (s *Sender) writeSlot(w *writer, sl *pick, after uint64) {
	if sl.key == globalsKey { // they have only extras
		return
	}
	w.golomb(sl.key+1-after, 3)
	s.work.write(w, sl.acked, s.work.intern(sl, s.tick), s.maxAge())
}

// extrasBits returns what the extras of some slots take.
func (s *Sender) extrasBits(slots []*pick) int {
	w := writer{out: s.work.tail[:0]}
	writeExtras(&w, slots)
	s.work.tail = w.out
	return w.len()
}

// commit notes that the picked slots are on their way, and returns the hash of the base with them.
func (s *Sender) commit() uint32 {
	hash := s.baseHash
	for _, sl := range s.work.picked {
		s.work.replace(&sl.sent, s.work.intern(sl, s.tick))
		sl.record, sl.extras = nil, sl.sent.get().extras
		if sl.due {
			sl.changedIn, sl.unsure = s.number, true
		}
		sl.sentIn, sl.lost, sl.waited = s.number, false, 0
		hash += sl.sent.hash() - sl.acked.hash()
		s.flight = append(s.flight, change{sl.key, s.number, sl.sent.hold()})
	}
	for i := range s.work.picks { // some were tried, and found no room
		s.work.replace(&s.work.picks[i].record, nil)
	}
	return hash
}

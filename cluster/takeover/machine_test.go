package takeover

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/master"
)

// A script drives the Machine of the node "self". Each of its methods gives one input, and want checks what came out.
type script struct {
	*testing.T
	m      *Machine
	now    time.Duration
	living map[string]bool
}

func newScript(t *testing.T) *script {
	s := &script{T: t, now: time.Hour, living: map[string]bool{"self": true, "living": true}}
	s.m = NewMachine("self", func(address string) bool { return s.living[address] })
	return s
}

var phaseNames = strings.Fields("make create read compare claim load start offer release")

func (s *script) steps() (all []string) {
	for step, ok := s.m.Next(); ok; step, ok = s.m.Next() {
		text := phaseNames[step.Phase] + " " + step.Key
		switch {
		case step.Phase == Claiming && step.Crash:
			text += " as a crash"
		case step.Phase == HandingOver:
			text += " to " + step.To
		case (step.Phase == Starting || step.Phase == Creating) && step.End != nil:
			text += " to end it: " + step.End.Reason
		case step.Phase == Released && step.Err != nil:
			text += ": " + step.Err.Error()
		}
		all = append(all, text)
	}
	return all
}

func (s *script) want(steps string) {
	s.Helper()
	if got := strings.Join(s.steps(), "; "); got != steps {
		s.Fatalf("at %v:\n got %q\nwant %q", s.now-time.Hour, got, steps)
	}
}

// after lets time pass, and calls Advance only when the machine asks for it.
func (s *script) after(d time.Duration) *script {
	end := s.now + d
	for at, ok := s.m.Deadline(); ok && at <= end; at, ok = s.m.Deadline() {
		s.now = max(s.now, at)
		s.m.Advance(s.now)
	}
	s.now = end
	return s
}

func (s *script) do(input func()) *script {
	input()
	return s
}

// finds begins a takeover, and answers its reads.
func (s *script) finds(key string, cause Cause, j Journal) *script {
	s.Helper()
	s.do(func() { s.m.TakeOver(s.now, key, cause) }).want("read " + key)
	return s.reads(key, j)
}

func (s *script) reads(key string, j Journal) *script {
	s.m.Read(s.now, key, j, nil)
	if z := s.m.zones[key]; z != nil && z.Phase == Comparing {
		s.want("compare " + key)
		s.m.Compared(s.now, key, z.Err, nil)
	}
	return s
}

func (s *script) claimed(key string) *script {
	return s.do(func() { s.m.Claimed(s.now, key, nil, false) })
}
func (s *script) fenced(key string) *script {
	return s.do(func() { s.m.Claimed(s.now, key, errors.New("fenced"), true) })
}
func (s *script) progress(key string) *script {
	return s.do(func() { s.m.Progressed(s.now, key, s.now, false) })
}
func (s *script) stopped(o Outcome) *script {
	return s.do(func() { s.m.Stopped(s.now, "m", o) })
}

// runs takes a zone from its claim until it is running.
func (s *script) runs(key string) {
	s.Helper()
	s.claimed(key).want("load " + key)
	s.do(func() { s.m.Loaded(s.now, key, nil) }).want("start " + key)
	s.m.Started(key, false)
}

func withRunning(t *testing.T, key string) *script {
	s := newScript(t)
	s.finds(key, Orphaned, orphan).want("claim " + key + " as a crash")
	s.runs(key)
	return s
}

var (
	orphan  = Journal{Owner: "dead", HasGame: true}
	suspect = Journal{Owner: "dead", HasGame: true, Crashes: master.MaxCrashes - 1}
	errLost = errors.New("lost")
)

func TestWhoMayClaim(t *testing.T) {
	for name, test := range map[string]struct {
		cause   Cause
		journal Journal
		want    string
	}{
		"a dead owner":                     {Orphaned, orphan, "claim m as a crash"},
		"a living owner":                   {Orphaned, Journal{Owner: "living", HasGame: true}, "release m: its owner is alive"},
		"an owner that has given it up":    {Orphaned, Journal{Owner: "living", HasGame: true, HandedOver: true}, "claim m"},
		"an owner that may have gone on":   {Orphaned, Journal{Owner: "living", HandedOver: true, Unreadable: errLost}, "release m: its owner is alive"},
		"another's, after it stopped here": {Resumed, orphan, "release m: its owner is alive"},
		"this node's, after a failure":     {Resumed, Journal{Owner: "self", HasGame: true}, "claim m as a crash"},
		"this node's own lost claim":       {Orphaned, Journal{Owner: "self", HasGame: true, Crashes: master.MaxCrashes}, "claim m"},
		"without the game":                 {Orphaned, Journal{Owner: "dead"}, "release m: " + ErrNoGame.Error()},
		"without the game, once it ended":  {Orphaned, Journal{Owner: "dead", Ended: true}, "claim m as a crash"},
		"of a newer format":                {Orphaned, Journal{Owner: "dead", Unreadable: master.ErrFormat}, "release m: upgrade tickmesh"},
	} {
		t.Run(name, func(t *testing.T) { newScript(t).finds("m", test.cause, test.journal).want(test.want) })
	}
}

func TestAStaleReadIsRepeatedEightTimes(t *testing.T) {
	s := newScript(t).finds("m", Orphaned, orphan)
	for try := range 7 {
		s.want("claim m as a crash")
		s.fenced("m").after(time.Millisecond<<try - 1).want("")
		s.after(1).want("read m")
		s.reads("m", orphan)
	}
	s.want("claim m as a crash")
	s.fenced("m").want("release m: fenced")
}

func TestAnOfferWaitsForTheRecordThatGivesTheZoneUp(t *testing.T) {
	s := newScript(t)
	s.finds("m", Offered, Journal{Owner: "living", HasGame: true}).after(time.Millisecond).want("read m")
	s.reads("m", Journal{Owner: "living", HasGame: true, HandedOver: true}).want("claim m")
}

func TestThirtyTwoTakeoversReadAtOnce(t *testing.T) {
	s := newScript(t)
	for i := range 32 + 1 {
		s.m.TakeOver(s.now, fmt.Sprint(i), Orphaned)
	}
	if reads := s.steps(); len(reads) != 32 {
		t.Fatal(reads)
	}
	s.do(func() { s.m.Read(s.now, "5", Journal{}, errLost) }).want("read 32; release 5: lost")
}

func TestDamageEndsAZoneOnlyOnceTheClaimIsStored(t *testing.T) {
	s, broken := newScript(t), Journal{Owner: "dead", Missing: errLost}
	s.finds("m", Orphaned, broken).want("claim m as a crash")
	s.claimed("m").want("start m to end it: journal")

	s.finds("stale", Orphaned, broken).want("claim stale as a crash")
	s.fenced("stale").after(time.Millisecond).want("read stale")
	s.reads("stale", orphan).want("claim stale as a crash")
	s.claimed("stale").want("load stale")
	s.do(func() { s.m.Loaded(s.now, "stale", errLost) }).want("start stale to end it: journal")
}

func TestAnOwnerThatComesBackKeepsItsSuspect(t *testing.T) {
	s := newScript(t)
	s.finds("m", Orphaned, suspect).after(3*time.Second - 1).want("")
	s.living["dead"] = true
	s.after(1).want("release m: its owner is alive")
}

func TestAZoneEndsAtTheThirdCrashWithoutItsGame(t *testing.T) {
	s := newScript(t)
	s.finds("m", Orphaned, Journal{Owner: "dead", Crashes: master.MaxCrashes}).after(3 * time.Second).want("claim m as a crash")
	s.claimed("m").want("start m to end it: crash")
}

func TestSuspectsStartOneAtATimeAfterAllOthersProgress(t *testing.T) {
	s := withRunning(t, "old")
	s.progress("old").finds("a", Orphaned, suspect).finds("b", Orphaned, suspect).after(10 * time.Second).want("")
	s.progress("old").after(20 * time.Millisecond).want("claim a as a crash")
	s.runs("a")
	s.progress("old").after(10 * time.Second).want("")
	s.progress("a").after(time.Second).want("")
	s.progress("old").after(20 * time.Millisecond).want("claim b as a crash")
}

func TestNoSuspectWaitsForEver(t *testing.T) {
	s := withRunning(t, "silent")
	s.finds("a", Orphaned, suspect).finds("b", Orphaned, suspect).finds("c", Orphaned, suspect).after(18*time.Second - 1).want("")
	s.after(1).want("claim a as a crash")
	s.after(25*time.Second - 1).want("") // b has had the slot for the last ten
	s.after(1).want("claim c as a crash")
	s.after(5 * time.Second).want("claim b as a crash")
}

func TestAFailedClaimFreesTheSlot(t *testing.T) {
	s := newScript(t)
	s.finds("a", Orphaned, suspect).finds("b", Orphaned, suspect).after(3 * time.Second).want("claim a as a crash")
	s.do(func() { s.m.Claimed(s.now, "a", errLost, false) }).want("claim b as a crash; release a: lost")
}

func TestAGameThatDoesNotReturnEndsItsZone(t *testing.T) {
	s := newScript(t)
	s.do(func() { s.m.Create(s.now, "new") }).want("make new")
	s.finds("old", Orphaned, orphan).want("claim old as a crash")
	s.claimed("old").want("load old")
	s.now += time.Hour // the node was paused, which counts as one check
	s.after(29 * time.Second).want("")
	s.after(750 * time.Millisecond).want("create new to end it: panic; start old to end it: panic")
}

func TestHandover(t *testing.T) {
	s := withRunning(t, "m")
	s.stopped(Outcome{Again: true, MoveTo: "living"}).want("offer m to living")
	s.do(func() { s.m.HandedOver(s.now, "m", false) }).want("read m")
	s.reads("m", Journal{Owner: "self", HasGame: true, HandedOver: true}).want("claim m")
	s.runs("m")
	s.stopped(Outcome{Again: true, MoveTo: "living"}).want("offer m to living")
	if all, running := s.m.Len(); all != 1 || running != 0 {
		t.Errorf("during the handover %d are here, and %d run", all, running)
	}
	s.do(func() { s.m.HandedOver(s.now, "m", true) }).want("release m")

	withRunning(t, "m").stopped(Outcome{Again: true, MoveTo: Park}).want("release m")
}

func TestAClosedMachineStartsNothing(t *testing.T) {
	s := withRunning(t, "m")
	s.finds("a", Orphaned, suspect).do(s.m.Close).want("release a: the node is closing")
	s.stopped(Outcome{Again: true}).after(time.Hour).want("release m")
}

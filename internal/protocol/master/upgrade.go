package master

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// An upgrade is a handover whose checkpoint has the state in another version of the game. That one record decides it.
// The epoch that writes it runs and shows only the old version, so nobody sees an upgrade that a crash takes back.
//
// The zones of a match agree by two-phase commit. The main zone stops, converts its state, journals that it is
// prepared, and invites the others to do the same. Once all have, it upgrades; if one cannot, or is late, it goes on as
// it was. Either way its epoch ends, and the next one tells the others which version runs. A zone that is prepared
// runs no tick until it has heard that, so no two zones ever play in different versions.

const (
	// noteEvery is how often a zone that is prepared repeats its note.
	noteEvery = 24 * time.Millisecond
	// prepareWithin is how long the main zone keeps the match waiting for a zone that does not answer.
	prepareWithin = 1500 * time.Millisecond
)

// An upgrader is an epoch's part in an upgrade.
type upgrader struct {
	inherited *pb.Upgrade // as the journal had it when the epoch began
	since     time.Duration
	mark      Mark // of the record that says that the zone is prepared
	notedAt   time.Duration
	votes     []string // in the main zone: the others that are prepared

	converted *conversion
	committed bool // the handover's checkpoint is the converted state
	failure   *pb.Refusal
}

func (m *Master) resumeUpgrade(now time.Duration) {
	m.upgrade = upgrader{inherited: m.State.upgrade, since: now, notedAt: now - noteEvery}
	if m.Upgrading() {
		m.ticks.origin = now - m.ticks.config.End(m.State.Final)
		m.status = &pb.Status{Phase: pb.Phase_PHASE_PAUSED, Reason: "upgrade", Detail: "its zones are changing to another version of the game"}
	}
}

// Upgrading reports whether the zone is prepared for an upgrade, and waits for the decision.
func (m *Master) Upgrading() bool {
	return m.stage == stopped && m.State.upgrade.GetPrepared() && m.State.Playable()
}

func (m *Master) refuseUpgrade() *pb.Refusal {
	if m.State.Ending != nil {
		return protocol.Refuse(protocol.Ended, fmt.Sprintf("match %s is over: %s", m.State.Spec.Match, m.State.Ending.Detail))
	} else if m.stage.halted() {
		return Moving
	}
	return nil
}

// UpgradeTrial returns a function that tries an upgrade on a copy of the state, from any goroutine. It returns neither
// that nor a refusal if the zone has the version already.
func (m *Master) UpgradeTrial(version string) (func() *pb.Refusal, *pb.Refusal) {
	if m.State.Spec.GameVersion == version {
		return nil, nil
	}
	if refused := m.refuseUpgrade(); refused != nil {
		return nil, refused
	}
	c, refused := m.planConversion(version)
	if refused != nil {
		return nil, refused
	}
	return func() *pb.Refusal {
		defer func() { c.sim.Release() }()
		return c.run()
	}, nil
}

// Upgrade begins to move the match, of which this is the main zone, to a version. That ends the epoch, unless the
// match has the version already. The next epoch has it, unless there is an UpgradeFailure.
func (m *Master) Upgrade(now time.Duration, version string) *pb.Refusal {
	if m.State.Spec.GameVersion == version || m.Upgrading() && m.State.upgrade.Version == version {
		return nil
	}
	if refused := m.refuseUpgrade(); refused != nil {
		return refused
	}
	if _, refused := m.planConversion(version); refused != nil {
		return refused
	}
	if refused := m.stopAndConvert(version); refused != nil {
		m.HandOver()
		return refused
	}
	if len(m.State.Spec.Zones) <= 1 {
		m.commitUpgrade()
	} else {
		m.prepare(now, m.State.upgrade.GetAttempt()+1, version)
	}
	return nil
}

// UpgradeFailure says why the match goes on as it was, once the journal has that decision.
func (m *Master) UpgradeFailure() *pb.Refusal {
	if m.Released() {
		return m.upgrade.failure
	}
	return nil
}

func (m *Master) stopAndConvert(version string) *pb.Refusal {
	m.stop()
	if m.stage != stopped { // one of the last ticks has ended the match
		return m.refuseUpgrade()
	}
	c, refused := m.planConversion(version)
	if refused == nil {
		refused = c.run()
	}
	if refused == nil {
		m.upgrade.converted = c
	}
	return refused
}

func (m *Master) prepare(now time.Duration, attempt uint32, version string) {
	m.State.upgrade, m.record.urgent = &pb.Upgrade{Attempt: attempt, Version: version, Prepared: true}, true
	m.upgrade.mark, m.upgrade.since = m.record.mark(), now
}

// conclude ends the zone's part in an attempt, and with it the epoch.
func (m *Master) conclude(failure *pb.Refusal) {
	if u := m.State.upgrade; u != nil {
		m.State.upgrade = &pb.Upgrade{Attempt: u.Attempt, Version: u.Version, Failure: failure.GetDetail()}
	}
	if c := m.upgrade.converted; c != nil && !m.upgrade.committed {
		c.sim.Release()
	}
	m.upgrade.failure = failure
	m.HandOver()
}

func (m *Master) commitUpgrade() {
	if m.upgrade.converted == nil { // an earlier epoch has prepared it, from the same state
		switch refused := m.stopAndConvert(m.State.upgrade.Version); {
		case refused == nil:
		case !protocol.SecondaryZone(m.State.Spec):
			m.conclude(refused)
			return
		case refused.Reason == protocol.Conflict: // it stays prepared, for a node that has the version
			m.HandOver()
			return
		default:
			m.fail(errors.New("the game's upgrade is not deterministic: " + refused.Detail))
			return
		}
	}
	m.upgrade.committed = true
	m.conclude(nil)
}

// recordUpgrade puts the converted state into the checkpoint of the handover that commits an upgrade.
func (m *Master) recordUpgrade(r *pb.Record) {
	if m.upgrade.committed && r.HandedOver {
		after := m.State
		after.sim = nil // this epoch still shows it
		after.adopt(m.upgrade.converted)
		r.Version, r.Checkpoint = after.format(), after.checkpoint()
		after.Release()
	}
}

func (m *Master) note(u *pb.Upgrade) *pb.UpgradeNote {
	return &pb.UpgradeNote{From: m.State.Spec.Zone, Nonce: m.State.Spec.Nonce, Upgrade: u, Running: m.State.Spec.GameVersion}
}

// UpgradeNotes returns a note that is due, and the zones to send it to. It gives up an attempt that has taken too long.
func (m *Master) UpgradeNotes(now time.Duration) (note *pb.UpgradeNote, to []string) {
	u := &m.upgrade
	if !m.Upgrading() || !m.record.written(u.mark) || now-u.notedAt < noteEvery/2 {
		return nil, nil
	}
	u.notedAt, note = now, m.note(m.State.upgrade)
	if protocol.SecondaryZone(m.State.Spec) {
		return note, []string{protocol.MainZone}
	}
	for _, z := range m.State.Spec.Zones {
		if z.Name != protocol.MainZone && !slices.Contains(u.votes, z.Name) {
			to = append(to, z.Name)
		}
	}
	if now-u.since > prepareWithin {
		m.conclude(protocol.Refuse(protocol.Busy, fmt.Sprintf("the zones %q have not answered, so the match goes on as it was", to)))
		return nil, nil
	}
	return note, to
}

// ReceiveUpgradeNote acts on another zone's note, and returns the answer, if there is one.
func (m *Master) ReceiveUpgradeNote(now time.Duration, n *pb.UpgradeNote) *pb.UpgradeNote {
	spec := m.State.Spec
	switch {
	case n.Upgrade == nil || n.Nonce != spec.Nonce || protocol.FindZone(spec, n.From) == nil || n.From == spec.Zone:
		return nil
	case spec.Zone == protocol.MainZone:
		return m.receiveVote(n)
	case n.From != protocol.MainZone:
		return nil
	}
	switch own, theirs := m.State.upgrade, n.Upgrade; {
	case m.Upgrading() && (theirs.Attempt > own.Attempt || theirs.Attempt == own.Attempt && !theirs.Prepared):
		if n.Running == own.Version {
			m.commitUpgrade()
		} else {
			m.conclude(nil)
		}
	case theirs.Prepared && theirs.Attempt > own.GetAttempt() && !m.stage.halted():
		refused := m.stopAndConvert(theirs.Version)
		if m.prepare(now, theirs.Attempt, theirs.Version); refused != nil {
			m.conclude(refused)
		}
	case theirs.Prepared && theirs.Attempt == own.GetAttempt() && own.Failure != "":
		return m.note(own)
	}
	return nil
}

// receiveVote is the main zone's part. It tells only of what earlier epochs have decided, since that is in the journal.
func (m *Master) receiveVote(n *pb.UpgradeNote) *pb.UpgradeNote {
	u, vote := &m.upgrade, n.Upgrade
	switch {
	case vote.Attempt < u.inherited.GetAttempt() || vote.Attempt == u.inherited.GetAttempt() && !u.inherited.GetPrepared():
		if vote.Prepared {
			return m.note(u.inherited)
		}
	case !m.Upgrading() || vote.Attempt != m.State.upgrade.Attempt || slices.Contains(u.votes, n.From):
	case !vote.Prepared:
		m.conclude(protocol.Refuse(protocol.Invalid, vote.Failure))
	default:
		if u.votes = append(u.votes, n.From); len(u.votes) == len(m.State.Spec.Zones)-1 {
			m.commitUpgrade()
		}
	}
	return nil
}

// follows reports whether a client can play a match that has been upgraded. One that does not say so keeps the version
// that it began with, so it is only right if it has no other.
func follows(hello *pb.Hello, spec *pb.Spec) bool {
	has, stays := len(hello.GetGames()) == 0, false
	for _, g := range hello.GetGames() {
		has = has || g.Name == spec.Game && g.Version == spec.GameVersion
		stays = stays || g.Name == spec.Game && g.Version != spec.GameVersion && !g.FollowsUpgrades
	}
	return has && !stays
}

func cannotFollow(spec *pb.Spec) *pb.Refusal {
	return protocol.Refuse(protocol.WrongGame, fmt.Sprintf("the match has been upgraded from %s version %q to %q, and this client cannot change to that; update it, and join again",
		spec.Game, spec.GetUpgradedFrom(), spec.GameVersion))
}

// leftBehind settles the actions of a player whose client cannot follow an upgrade. They are all final, unless another
// session has taken the seat since.
func (m *Master) leftBehind(o *occupant, a *pb.Attach) *pb.Welcome {
	if m.State.Spec.UpgradedFrom == nil || !a.Hello.GetResumed() || o.session != 0 {
		return nil
	}
	return m.State.label(m.State.closingWelcome(a, m.record.finalEvent))
}

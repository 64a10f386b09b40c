//! All that the player has issued and that is not final: a successor of the zone may need any of it again.

use super::Session;
use super::zone::Zone;
use crate::error::{Code, Error, Result};
use crate::event::{Fate, Outcome};
use crate::game::{Controls, MAX_COMMAND, NOBODY, Tick};
use crate::packing::{Body, Entry};
use crate::proto;
use crate::render::delay::Recent;
use crate::time::Nanos;

const MAX_PENDING: usize = 1024;
/// How many confirmed actions one ping reports.
pub const MAX_REPORTS: usize = 48;

pub struct Action {
    pub body: Body,
    /// The zone's once it is confirmed, and the last guess before.
    pub tick: Tick,
    /// The match time that it is stamped with.
    pub sent: Nanos,
    pub stamped: bool,
    pub transmitted: bool,
    /// The first of `count` ids, as changes of the controls may be merged. A repeat of the controls has none.
    pub id: u64,
    count: u64,
    issued: Nanos,
    responded: bool,
    reported: bool,
    /// The history has another action under its number.
    misplaced: bool,
    dropped: Option<Fate>,
}

impl Action {
    /// The controls that the zone will hold after it.
    pub fn controls(&self) -> Option<Controls> {
        match self.body {
            Body::Input(controls) if self.dropped.is_none() => Some(controls),
            _ => None,
        }
    }
}

/// How long an action took to be confirmed, for the gateway.
pub struct Report {
    pub seq: u32,
    pub issued: Nanos,
    pub took: Nanos,
    /// The first ping that carried it.
    pub ping: Option<u32>,
}

#[derive(Default)]
pub struct Actions {
    pub pending: Vec<Action>,
    /// The sequence number of the first, and how many of them frames have shown.
    pub first: u32,
    pub confirmed: usize,
    /// The controls after the last action that is final.
    pub held: Controls,
    /// The scene, or a job of the replica, has the latest actions and frames.
    pub steered: bool,
    pub leaving: bool,
    /// The last zone has settled what it took, and no other can have taken any.
    pub between_zones: bool,
    pub reports: Vec<Report>,
    /// How long the latest actions took to show in the player's view, and in a frame.
    pub response: Recent,
    pub confirm: Recent,
    pub last_id: u64,
    /// How many actions of this seat frames have shown.
    in_history: u32,
    /// The history has reached this player's join.
    seated: bool,
    controls: Controls,
}

impl Actions {
    /// Only the ids go on in a rematch.
    pub fn begin_rematch(&mut self) {
        *self = Self { last_id: self.last_id, ..Self::default() };
    }

    pub fn unsettled(&self) -> u64 {
        self.pending.iter().map(|action| action.count).sum()
    }

    pub fn seq(&self, index: usize) -> u32 {
        self.first.wrapping_add(index as u32)
    }

    /// How many of the pending actions are among the seat's first so many.
    pub fn count_up_to(&self, seq: u32) -> usize {
        (i64::from(seq) - i64::from(self.first) + 1).clamp(0, self.pending.len() as i64) as usize
    }

    pub fn has_unsent(&self) -> bool {
        self.pending[self.confirmed..].last().is_some_and(|action| !action.transmitted)
    }

    pub fn unstamp(&mut self, zone: &Zone) {
        self.confirmed = 0;
        // A stamp that names a turn holds in any epoch.
        self.pending.iter_mut().for_each(|action| action.stamped &= zone.config.turns);
    }

    /// Puts each unconfirmed action into the tick that the zone is expected to give it, and returns them.
    pub fn place(&mut self, zone: &Zone) -> &[Action] {
        let (confirmed, rest) = self.pending.split_at_mut(self.confirmed);
        let mut floor = confirmed.last().map_or(0, |action| action.tick).max(zone.sealed.saturating_add(1));
        let stamped = rest.iter().take_while(|action| action.stamped).count();
        for action in &mut rest[..stamped] {
            floor = floor.max(zone.place(action.sent));
            action.tick = floor;
        }
        &rest[..stamped]
    }

    /// Notes the actions that the player's view now shows for the first time.
    pub fn respond(&mut self, now: Nanos, shows: impl Fn(usize, &Action) -> bool) {
        for (i, action) in self.pending.iter_mut().enumerate() {
            if !action.responded && action.dropped.is_none() && action.count > 0 && shows(i, action) {
                action.responded = true;
                self.response.add(now - action.issued);
            }
        }
    }
}

fn drop_reason(reason: u32) -> Option<Fate> {
    match reason {
        0 => None,
        1 => Some(Fate::Late),
        2 => Some(Fate::Stale),
        _ => Some(Fate::Ended),
    }
}

impl Session {
    /// Changes the controls. It returns the change's id, or 0 if they are as they were.
    pub fn input(&mut self, now: Nanos, controls: Controls) -> Result<u64> {
        let q = &mut self.actions;
        if controls == q.controls {
            return Ok(0);
        }
        // A change that has not gone out yet gives way to the next, unless that would hide a press.
        if let Some(Action { body: Body::Input(last), transmitted: false, count: count @ 1.., .. }) =
            q.pending[q.confirmed..].last_mut()
            && last.buttons == controls.buttons
            && !q.leaving
        {
            (*last, q.steered) = (controls, false);
            *count += 1;
            q.last_id += 1;
        } else {
            self.issue(now, Body::Input(controls), 1)?;
        }
        self.actions.controls = controls;
        Ok(self.actions.last_id)
    }

    pub fn command(&mut self, now: Nanos, data: &[u8], key: bool) -> Result<u64> {
        let size = data.len();
        if size > MAX_COMMAND {
            return Err(Error::invalid(format!("the command has {size} bytes, and the limit is {MAX_COMMAND}")));
        }
        self.issue(now, Body::Command { key, rewind: 0, data: data.to_vec() }, 1)
    }

    /// Fails if the player cannot act now.
    pub fn check_acting(&self) -> Result<()> {
        Err(match &self.ended {
            Some(why) => why.clone(),
            None if self.actions.leaving => Error::new(Code::Removed, "the player is leaving"),
            None if self.zone.intermission.is_some() => {
                Error::new(Code::Ended, "the match is over, and the client waits for a rematch")
            }
            None if self.zone.seat == NOBODY => Error::invalid("a spectator cannot act"),
            None => return Ok(()),
        })
    }

    fn issue(&mut self, now: Nanos, body: Body, count: u64) -> Result<u64> {
        self.check_acting()?;
        let q = &mut self.actions;
        if q.pending.len() == MAX_PENDING {
            return Err(Error::new(Code::Busy, format!("{MAX_PENDING} actions are waiting to become final")));
        }
        q.last_id += count;
        q.pending.push(Action {
            body,
            tick: 0,
            sent: 0,
            stamped: false,
            transmitted: false,
            id: q.last_id,
            count,
            issued: now,
            responded: false,
            reported: false,
            misplaced: false,
            dropped: None,
        });
        self.stamp_all(now);
        Ok(self.actions.last_id)
    }

    /// Stamps the actions that lack a stamp: the newest, and all after a change of epoch.
    pub(super) fn stamp_all(&mut self, now: Nanos) {
        let q = &self.actions;
        let unstamped = q.pending[q.confirmed..].iter().rev().take_while(|action| !action.stamped).count();
        let Some(stamp) = (unstamped > 0).then(|| self.stamp(now)).flatten() else { return };
        for i in self.actions.pending.len() - unstamped..self.actions.pending.len() {
            let is_command = matches!(self.actions.pending[i].body, Body::Command { .. });
            let ticks = if is_command { self.rewind(stamp).min(self.zone.config.max_rewind) } else { 0 };
            let action = &mut self.actions.pending[i];
            (action.sent, action.stamped) = (stamp, true);
            if let Body::Command { rewind, .. } = &mut action.body {
                *rewind = ticks;
            }
        }
        self.actions.steered = false;
    }

    /// Confirms the actions that a Welcome says are sealed. The rest are unconfirmed again.
    pub(super) fn confirm_sealed(&mut self, now: Nanos, w: &proto::Welcome) {
        let q = &mut self.actions;
        let sealed = q.count_up_to(w.sealed_actions);
        (q.seated, q.in_history, q.confirmed) = (w.accounted, w.sealed_actions, q.confirmed.min(sealed));
        while self.actions.confirmed < sealed {
            let seq = self.actions.seq(self.actions.confirmed);
            let run = w.drops.iter().rfind(|run| seq >= run.first && seq - run.first < run.count);
            self.confirm(now, self.zone.sealed, run.and_then(|run| drop_reason(run.reason)));
        }
    }

    /// Takes an entry of this seat. Entries carry no numbers, so each is checked against the action that it should be.
    pub(super) fn match_entry(&mut self, now: Nanos, entry: &Entry) {
        let q = &mut self.actions;
        if let Body::Join { ticket, .. } = entry.body {
            q.seated = ticket == self.zone.ticket;
        }
        // An older connection may still bring frames of the zone that has settled all that it took.
        if !q.seated || q.between_zones || !entry.body.is_action() {
            return;
        }
        q.in_history = q.in_history.wrapping_add(1);
        // An earlier one is an earlier session's, or is final already.
        if q.in_history >= q.seq(q.confirmed)
            && let Some(action) = q.pending.get_mut(q.confirmed)
        {
            let dropped = if let Body::Dropped(reason) = entry.body { drop_reason(reason.into()) } else { None };
            action.misplaced = dropped.is_none() && !entry.body.same_action(&action.body);
            self.confirm(now, entry.tick, dropped);
        }
    }

    fn confirm(&mut self, now: Nanos, tick: Tick, dropped: Option<Fate>) {
        let q = &mut self.actions;
        let seq = q.seq(q.confirmed);
        let action = &mut q.pending[q.confirmed];
        q.confirmed += 1;
        (action.tick, action.dropped, action.transmitted) = (tick, dropped, true);
        if std::mem::replace(&mut action.reported, true) {
            return;
        }
        let took = now - action.issued;
        if q.reports.len() < 4 * MAX_REPORTS {
            q.reports.push(Report { seq, issued: action.issued, took, ping: None });
        }
        match action.body {
            _ if dropped.is_none() && action.count > 0 => q.confirm.add(took),
            Body::Input(_) if dropped.is_some() => self.repeat_controls(now),
            _ => {}
        }
    }

    /// For a zone that holds controls which the player has let go of. A full backlog leaves that to the next change.
    pub(super) fn repeat_controls(&mut self, now: Nanos) {
        let q = &self.actions;
        if !q.pending[q.confirmed..].iter().any(|action| matches!(action.body, Body::Input(_))) {
            _ = self.issue(now, Body::Input(q.controls), 0);
        }
    }

    /// Lets go of the actions that are final.
    pub(super) fn settle_actions(&mut self) {
        let q = &mut self.actions;
        let count = q.pending[..q.confirmed].iter().take_while(|action| action.tick <= self.zone.last_final).count();
        (q.first, q.confirmed) = (q.seq(count), q.confirmed - count);
        for action in q.pending.drain(..count) {
            let fate = if action.misplaced { Fate::Unknown } else { action.dropped.unwrap_or(Fate::Final) };
            let mut outcome = Outcome { action: action.id, fate, tick: 0 };
            if fate == Fate::Final {
                (outcome.tick, q.held) = (action.tick, action.controls().unwrap_or(q.held));
            }
            self.events.push_outcomes(outcome, action.count);
        }
    }

    /// Ends what is left. If the history is settled, none of it is in there.
    pub(super) fn abandon_actions(&mut self, settled: bool) {
        let q = &mut self.actions;
        q.confirmed = 0;
        for action in q.pending.drain(..) {
            let fate = if settled || q.between_zones || !action.transmitted { Fate::Ended } else { Fate::Unknown };
            self.events.push_outcomes(Outcome { action: action.id, fate, tick: 0 }, action.count);
        }
    }
}

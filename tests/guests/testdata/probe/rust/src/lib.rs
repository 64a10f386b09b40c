//! Uses every part of the crate. Its state is the last setup or step that it was given, encoded again field by field.

use tickmesh_rules::*;

struct Probe(Writer);

macro_rules! put {
    ($w:expr; $($value:expr),*) => {{ $($w.put(&$value);)* }};
}

export!(Probe);

impl Rules for Probe {
    const GAME: Game<Self> = Game {
        name: "probe",
        version: "2",
        max_players: 9,
        view: Some(view),
        globals: Some(|_| Globals { fields: [0, 22].into(), text: "overtime".into() }),
        move_avatar: None,
        new_move: Some(new_move),
        level: Some(level),
        zones: Some(|setup| Ok(setup.zones.clone())),
        admit: Some(|_, join, seated| match seated.last() {
            Some(last) => Err(format!("{} after {}", join.player, last.player).into()),
            None => Ok(()),
        }),
        upgrade: Some(|probe, version, old| probe.load(old).map(|()| probe.0.raw(version.as_bytes()))),
        upgrades_from: &["0", "1"],
        public_options: &["n"],
        reckoning: Reckoning {
            threshold: 3,
            turn: Angle(4),
            heartbeat: Duration::from_secs(5),
            horizon: Duration::from_millis(6),
        },
        interest: Interest { near: 7, far: 8 },
    };

    fn new(s: &Setup) -> Result<Self> {
        let mut w = Writer::default();
        put!(w; s.seed, s.tick, s.options, s.level, s.zone, (s.zones.len() as u32));
        for Zone { name, area, entrance, mode, tick, replication } in &s.zones {
            put!(w; name, area.min_x, area.min_y, area.max_x, area.max_y, entrance, mode, tick, replication);
        }
        if s.zone == "refuse" { Err("refused".into()) } else { Ok(Probe(w)) }
    }

    fn step(&mut self, t: &mut Step) {
        let w = &mut self.0;
        w.0.clear();
        put!(w; t.tick, t.ending, t.leaves, (t.joins.len() as u32));
        t.joins.iter().for_each(|j| put!(w; j.seat, j.player, j.team, j.data, j.visitor, j.from, j.turned_away));
        put!(w; (t.inputs.len() as u32));
        t.inputs.iter().for_each(|i| put!(w; i.seat, i.controls.buttons, i.controls.data));
        put!(w; (t.commands.len() as u32));
        t.commands.iter().for_each(|c| put!(w; c.seat, c.key, c.rewind, c.data));
        put!(w; t.disconnects, t.reconnects);
        if t.ending {
            t.emit(Event::key("result", NOBODY, format!("{:0500}", 7)));
            t.emit(Event::cosmetic("hand", 2, "ace").to_seats([1, 255, NOBODY]));
            t.emit(Event::key("chat", 3, "hi").to_team("red"));
            t.send(4, "cave", "sword");
            t.remove(Removal { seat: 5, ban: true, reason: "idle".into() });
            (t.admission, t.over) = (Some(Admission::Backfill), true);
        }
        match t.tick {
            13 => explode(t.tick),
            14 => t.emit(Event::cosmetic("answer", 0, calculate(&mut Reader(t.commands[0].data)).unwrap())),
            _ => {}
        }
    }

    fn save(&self, out: &mut Writer) {
        out.raw(&self.0.0)
    }

    /// It takes exactly three bytes.
    fn load(&mut self, saved: &mut Reader) -> Result {
        self.0 = Writer(saved.raw(3)?.into());
        Ok(())
    }
}

#[inline(never)]
fn explode(tick: Tick) {
    panic!("boom at {tick}")
}

fn calculate(r: &mut Reader) -> Result<Vec<u8>> {
    let ([u, v], [n, d]): ([Vec3; 2], [i32; 2]) = (r.get()?, r.get()?);
    let (a, mut rand): (Angle, Rand) = (r.get()?, r.get()?);
    let area = Area { min_x: v.x, min_y: v.y, max_x: v.z, max_y: n };
    let mut w = Writer::default();
    put!(w; (u + v), (u - v), u.scale(n, d), u.with_length(n), u.limit(n), u.rotate(a), a.vec(n), u.dot(v), u.cross(v));
    put!(w; [u.length(), u.distance(v), u.angle().0.into(), mul_div(v.x, n, d)].map(i64::from), i64::from(sqrt(rand.0)));
    put!(w; [a.sin(), a.cos(), a - Angle(n as u16), area.contains(u).into()].map(i64::from));
    put!(w; rand.next_u64(), rand.below(d & i32::MAX));
    Ok(w.0)
}

fn view(_: &Probe, view: &mut View) {
    let mut seen_by = Seats::default();
    seen_by.add(200);
    view.show(&Entity { owner: NOBODY, everywhere: true, ..Entity::default() });
    view.show(&Entity {
        id: 1,
        kind: 2,
        owner: 3,
        pos: Vec3 { x: 4, y: 5, z: 6 },
        vel: Vec3 { x: 7, y: 8, z: 9 },
        acc: Vec3 { x: 10, y: 11, z: -12 },
        angle: Angle(65000),
        teleports: 14,
        priority: 215,
        fields: [16, 0, 0, 0, 17, -18],
        more: [19, 0, -20, 0].into(),
        private: [21].into(),
        text: "ada".into(),
        avatar: true,
        everywhere: false,
        secret: true,
        seen_by,
    });
}

/// The level is the options' values.
fn level(setup: &Setup) -> Result<Vec<u8>> {
    let (mut n, mut x, mut on, mut text, mut any) = (1_i64, 2_f64, true, String::from("none"), Json::default());
    setup.decode_options(&mut [
        ("n", &mut n),
        ("x", &mut x),
        ("on", &mut on),
        ("text", &mut text),
        ("any", &mut any),
    ])?;
    let mut w = Writer::default();
    put!(w; n, x, on, text, any.0);
    Ok(w.0)
}

fn new_move(setup: &Setup) -> Result<Move> {
    let wall = i32::from(setup.level[0]);
    Ok(Box::new(move |e, controls, tick| {
        e.coast(controls.buttons as u16);
        e.more[31] += wall;
        e.private[0] += i32::from(controls.axis(1));
        e.fields[0] = tick.as_millis() as i32;
        e.fields[1] = i32::from(e.visible_to(200)) + 2 * i32::from(e.visible_to(3)) + 4 * i32::from(e.avatar_of(3));
    }))
}

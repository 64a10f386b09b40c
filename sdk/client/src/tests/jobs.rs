//! The client's copy of a module's game, which runs apart from the session.

use prost::Message;

use super::rules::Rig;
use crate::Code;
use crate::module::Module;
use crate::module::abi::Call;
use crate::proto::{self, notice::Body};
use crate::simulation::runner::Runner;

/// A game with an empty state. Its reply to `describe` is at 0, and that to every other call at 64.
fn module(call: Call, code: &str) -> Module {
    let call = call as u32;
    let text = format!(
        r#"(module
            (memory (export "memory") 1)
            (data (i32.const 4) "\2a\00\00\00\01\00\00\00\01\01")
            (data (i32.const 68) "\0a")
            (global (export "tm_work") (mut i64) (i64.const 0))
            (global (export "tm_stack") (mut i32) (i32.const 0))
            (global (export "tm_fault") (mut i32) (i32.const 0))
            (func (export "tm_start"))
            (func (export "tm_buffer") (param i32) (result i32) (i32.const 1024))
            (func (export "tm_call") (param $call i32) (param i32) (result i32)
                (if (i32.eq (local.get $call) (i32.const {call})) (then {code}))
                (select (i32.const 64) (i32.const 0) (local.get $call))))"#
    );
    Module::compile(&wat::parse_str(text).unwrap()).unwrap()
}

fn welcome(rig: &mut Rig, sealed: u32) {
    let spec = Some(proto::Spec { client_hash: "a".into(), ..Default::default() });
    let welcome = proto::Welcome { spec, epoch: 1, shown: sealed, sealed, snapshot: vec![0], ..Default::default() };
    rig.send(proto::Update {
        notice: Some(proto::Notice { body: Some(Body::Welcome(welcome)) }),
        ..Default::default()
    });
}

fn playing(step: &str) -> (Rig, Runner) {
    let mut rig = Rig::new();
    welcome(&mut rig, 0);
    rig.session.module_loaded("a".into(), Ok(Some(module(Call::Step, step))));
    welcome(&mut rig, 0);
    (rig, Runner::default())
}

fn work(rig: &mut Rig, runner: &mut Runner) {
    let job = rig.session.take_job(0).unwrap();
    rig.session.finish_job(0, runner.run(job));
    assert!(rig.session.take_job(0).is_none());
}

fn wrong_hash() -> proto::Update {
    proto::Update { hash: Some(1), ..Default::default() }
}

#[test]
fn a_game_that_fails_three_times_where_the_zone_does_not_ends_the_session() {
    let (mut rig, mut runner) = playing("unreachable");
    for sealed in [10, 20, 30] {
        assert_eq!(rig.session.ended, None);
        welcome(&mut rig, sealed);
        rig.send(proto::Update::default());
        work(&mut rig, &mut runner);
    }
    let why = rig.session.ended.unwrap();
    assert!(why.code == Code::GameFailed && why.message.contains("tick 31: the module trapped"), "{why}");
}

#[test]
fn a_movement_that_does_not_start_is_a_failure_of_the_game() {
    let mut rig = Rig::new();
    let spec = Some(proto::Spec { client_hash: "a".into(), state_replication: true, ..Default::default() });
    let body = Some(Body::Welcome(proto::Welcome { spec, epoch: 1, ..Default::default() }));
    let welcome = proto::Update { notice: Some(proto::Notice { body }), ..Default::default() };
    rig.send(welcome.clone());
    rig.session.module_loaded("a".into(), Ok(Some(module(Call::NewMove, "unreachable"))));
    rig.send(welcome);
    assert_eq!(rig.session.ended.map(|why| why.code), Some(Code::GameFailed));
}

#[test]
fn a_welcome_voids_the_job_that_is_out() {
    let (mut rig, mut runner) = playing("");
    rig.send(wrong_hash());
    let output = runner.run(rig.session.take_job(0).unwrap());
    welcome(&mut rig, 5);
    rig.session.finish_job(0, output);
    assert_eq!(rig.session.counts.desyncs, 0);
    rig.send(wrong_hash());
    work(&mut rig, &mut runner);
    assert_eq!(rig.session.counts.desyncs, 1);
}

#[test]
fn a_copy_that_cannot_keep_up_starts_again_from_a_welcome() {
    let (mut rig, mut runner) = playing("");
    (0..250).for_each(|_| rig.send(proto::Update::default()));
    assert!(rig.session.has_job());
    rig.send(proto::Update::default());
    assert!(!rig.session.has_job());
    let mut reload = false;
    rig.session.flush(1 << 30, 1, &mut |up| reload |= proto::Up::decode(up).unwrap().desync.is_some_and(|d| d.reload));
    assert!(reload);
    welcome(&mut rig, 300);
    work(&mut rig, &mut runner);
    assert_eq!((rig.session.ended, rig.session.counts.desyncs), (None, 0));
}

//! Runs a game's WebAssembly module in an interpreter, which needs no executable memory.

pub mod abi;
pub mod cache;
mod instance;

use std::sync::{Arc, Mutex};

use wasmi::{CompilationMode, Config, Engine};

use self::abi::Call;
use self::instance::Instance;
use crate::game::{Controls, Globals, Object, Seat, Setup, Step};
use crate::proto;
use crate::simulation::world::{Fault, State, Stepped};
use crate::time::{Nanos, from_duration};

/// Above what the module's own count of its stack allows, so that the count decides.
const MAX_CALL_DEPTH: usize = 4096;
const MAX_STACK_BYTES: usize = 16 << 20;

pub struct Module {
    /// How far the game lets dead reckoning go.
    pub horizon: Nanos,
    features: u32,
    code: wasmi::Module,
    /// The instance that described the module. Starting one can take long, and this one did so in the background.
    started: Mutex<Option<Instance>>,
}

impl Module {
    pub fn compile(code: &[u8]) -> Result<Self, Fault> {
        let mut config = Config::default();
        // Translating everything now keeps that work out of the game's frames.
        config.compilation_mode(CompilationMode::Eager).ignore_custom_sections(true).allow_start_fn(false);
        config.set_max_recursion_depth(MAX_CALL_DEPTH).set_max_stack_height(MAX_STACK_BYTES);
        let code = wasmi::Module::new(&Engine::new(&config), code).map_err(|e| format!("it is not valid: {e}"))?;
        let mut instance = Instance::new(&code)?;
        let description = instance.call(Call::Describe, &[], |r| match r.u32()? {
            abi::VERSION => abi::read_description(r).map(Some),
            _ => Some(None),
        })?;
        let known = description.filter(|(features, _)| features & !abi::KNOWN_FEATURES == 0);
        let (features, horizon) = known.ok_or("it is for a newer client")?;
        Ok(Self { horizon, features, code, started: Mutex::new(Some(instance)) })
    }

    fn instantiate(&self) -> Result<Instance, Fault> {
        let started = self.started.lock().ok().and_then(|mut started| started.take());
        started.map_or_else(|| Instance::new(&self.code), Ok)
    }

    /// A client module has none, and can only move an avatar.
    pub fn has_state(&self) -> bool {
        self.features & abi::HAS_STATE != 0
    }

    pub fn new_state(&self, spec: &proto::Spec, setup: &Setup) -> Result<Box<dyn State>, Fault> {
        let mut instance = self.instantiate()?;
        let request = abi::setup_request(spec.seed, &spec.options, &spec.zones, setup);
        let kept = instance.call(Call::New, &request, |r| Some(r.u32().unwrap_or(u32::MAX)))?;
        Ok(Box::new(ModuleState { instance, features: self.features & kept }))
    }

    /// Returns `None` if the game has no movement to predict with.
    pub fn new_mover(self: &Arc<Self>, setup: &Setup) -> Result<Option<Mover>, Fault> {
        if self.features & (abi::HAS_MOVE | abi::HAS_NEW_MOVE) == 0 {
            return Ok(None);
        }
        Ok(Some(Mover { module: self.clone(), instance: self.start_moving(setup)? }))
    }

    fn start_moving(&self, setup: &Setup) -> Result<Instance, Fault> {
        let mut instance = self.instantiate()?;
        if self.features & abi::HAS_NEW_MOVE != 0 {
            instance.call(Call::NewMove, &abi::setup_request(0, &setup.options, &[], setup), |_| Some(()))?;
        }
        Ok(instance)
    }
}

/// A module's movement in one zone.
pub struct Mover {
    module: Arc<Module>,
    instance: Instance,
}

impl Mover {
    pub fn step(&mut self, avatar: &mut Object, controls: &Controls, setup: &Setup) -> Result<(), Fault> {
        let (request, seat) = (abi::move_request(avatar, controls, from_duration(setup.tick)), avatar.entity.owner);
        let call = |instance: &mut Instance| instance.call(Call::Move, &request, |r| abi::read_entity(r, seat));
        (*avatar, _) = call(&mut self.instance).or_else(|_| {
            self.instance = self.module.start_moving(setup)?; // a heap that has filled up is no fault of this move
            call(&mut self.instance)
        })?;
        Ok(())
    }
}

struct ModuleState {
    instance: Instance,
    features: u32,
}

impl State for ModuleState {
    fn step(&mut self, step: &Step) -> Result<Stepped, Fault> {
        self.instance.call(Call::Step, &abi::step_request(step), |r| abi::read_outcome(r, step.tick))
    }

    fn save(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        self.instance.call(Call::Save, &[], |r| {
            out.extend_from_slice(r.0);
            Some(())
        })
    }

    fn load(&mut self, saved: &[u8]) -> Result<(), Fault> {
        self.instance.call(Call::Load, saved, |_| Some(()))
    }

    fn has_view(&self) -> bool {
        self.features & abi::HAS_VIEW != 0
    }

    fn view(&mut self, seat: Seat) -> Result<Vec<Object>, Fault> {
        self.instance.call(Call::View, &[], |r| abi::read_view(r, seat))
    }

    fn globals(&mut self) -> Result<Globals, Fault> {
        if self.features & abi::HAS_GLOBALS == 0 {
            return Ok(Globals::default());
        }
        self.instance.call(Call::Globals, &[], abi::read_globals)
    }
}

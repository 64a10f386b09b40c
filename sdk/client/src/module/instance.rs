//! A running copy of a module. A node has rewritten the module so that it counts its own work and stack.

use wasmi::{Caller, Extern, Global, Linker, Memory, Store, StoreLimits, StoreLimitsBuilder, TypedFunc, Val};

use super::abi::Call;
use crate::bytes::{Reader, text};
use crate::simulation::world::Fault;

const BUDGET: i64 = 400_000_000;
const STACK: i32 = 65_536;
/// The limit of the sandbox, and the page that it adds.
const MAX_MEMORY: usize = (64 << 20) + (64 << 10);
const MAX_TABLE: usize = 65_536;
const MAX_LOG: usize = 4096;
const MAX_REPLY: usize = 8 << 20;

struct Host {
    logged: Vec<u8>,
    limits: StoreLimits,
}

/// It is of no further use once a call has failed.
pub struct Instance {
    store: Store<Host>,
    memory: Memory,
    tm_buffer: TypedFunc<u32, u32>,
    tm_call: TypedFunc<(u32, u32), u32>,
    work: Global,
    stack: Global,
    fault: Global,
    /// The address and the size of the buffer for requests.
    buffer: usize,
    room: usize,
}

fn log(mut caller: Caller<Host>, address: u32, size: u32) {
    if let Some(memory) = caller.get_export("memory").and_then(Extern::into_memory) {
        let (memory, host) = memory.data_and_store_mut(&mut caller);
        let bytes = memory.get(address as usize..).unwrap_or_default();
        host.logged.extend(bytes.iter().take((size as usize).min(MAX_LOG - host.logged.len())));
    }
}

impl Instance {
    pub fn new(module: &wasmi::Module) -> Result<Self, Fault> {
        let (mut instance, start) =
            Self::link(module).map_err(|e| format!("the module cannot be instantiated: {e}"))?;
        instance.run("its start", |store| start.call(store, ()))?;
        Ok(instance)
    }

    fn link(module: &wasmi::Module) -> Result<(Self, TypedFunc<(), ()>), wasmi::Error> {
        let limits = StoreLimitsBuilder::new().memory_size(MAX_MEMORY).table_elements(MAX_TABLE).memories(1).build();
        let mut store = Store::new(module.engine(), Host { logged: Vec::new(), limits });
        store.limiter(|host| &mut host.limits);
        let mut linker = Linker::new(module.engine());
        linker.func_wrap("tickmesh", "log", log)?;
        let exports = linker.instantiate_and_start(&mut store, module)?;
        let lacks = |name| wasmi::Error::new(format!("it lacks the export {name}"));
        let global = |name| exports.get_global(&store, name).ok_or_else(|| lacks(name));
        let start = exports.get_typed_func(&store, "tm_start")?;
        let instance = Self {
            memory: exports.get_memory(&store, "memory").ok_or_else(|| lacks("memory"))?,
            tm_buffer: exports.get_typed_func(&store, "tm_buffer")?,
            tm_call: exports.get_typed_func(&store, "tm_call")?,
            work: global("tm_work")?,
            stack: global("tm_stack")?,
            fault: global("tm_fault")?,
            buffer: 0,
            room: 0,
            store,
        };
        Ok((instance, start))
    }

    fn run<T>(&mut self, what: &str, f: impl FnOnce(&mut Store<Host>) -> Result<T, wasmi::Error>) -> Result<T, Fault> {
        let store = &mut self.store;
        store.data_mut().logged.clear();
        let allowed = self.work.set(&mut *store, Val::I64(BUDGET)).and(self.stack.set(&mut *store, Val::I32(STACK)));
        allowed.map_err(|e| format!("the module's budget cannot be set: {e}"))?;
        f(store).map_err(|trap| {
            let cause = match self.fault.get(&*store).i32() {
                Some(1) => "ran out of work".into(),
                Some(2) => "ran out of stack".into(),
                Some(3) => "ran out of memory".into(),
                _ => format!("trapped ({trap})"),
            };
            format!("the module {cause} in {what} {}", text(&store.data().logged)).trim_end().into()
        })
    }

    /// Makes a call, and reads its reply.
    pub fn call<T>(
        &mut self,
        call: Call,
        request: &[u8],
        read: impl FnOnce(&mut Reader) -> Option<T>,
    ) -> Result<T, Fault> {
        let (tm_buffer, tm_call, size) = (self.tm_buffer, self.tm_call, request.len());
        if size >= self.room {
            let room = size + size / 4 + 1024;
            self.buffer = self.run("tm_buffer", |store| tm_buffer.call(store, room as u32))? as usize;
            self.room = room;
        }
        let written = self.memory.write(&mut self.store, self.buffer, request);
        written.map_err(|_| "the module's buffer lies outside its memory")?;
        let address = self.run(call.name(), |store| tm_call.call(store, (call as u32, size as u32)))?;
        let mut reply = Reader(self.memory.data(&self.store).get(address as usize..).unwrap_or_default());
        let read = match (reply.u32(), reply.counted().filter(|body| body.len() <= MAX_REPLY)) {
            (Some(0), Some(body)) => read(&mut Reader(body)),
            (Some(1), Some(error)) => return Err(text(&error[..error.len().min(MAX_LOG)])),
            _ => None,
        };
        read.ok_or_else(|| format!("the module's reply to {} is malformed", call.name()))
    }
}

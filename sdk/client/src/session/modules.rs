//! Where a session stands with the module that its match offers. The caller loads modules in the background.

use std::mem::take;
use std::sync::Arc;

use super::{ConnId, Session};
use crate::error::{Code, Error, Result};
use crate::game::NOBODY;
use crate::module::Module;
use crate::module::cache::MAX_MODULE;
use crate::proto;
use crate::simulation::world::Fault;

/// A module to load, from what the gateway has sent or else from the cache.
pub struct ModuleRequest {
    pub hash: Vec<u8>,
    pub fetched: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Modules {
    /// The hash, until a Welcome finds the module ready.
    pub awaited: Option<Vec<u8>>,
    /// The last hash that was requested. A connection brings a module once, so loading it goes on through a zone that
    /// needs none.
    wanted: Vec<u8>,
    fetching: bool,
    request: Option<ModuleRequest>,
    loaded: Option<Arc<Module>>,
}

impl Modules {
    pub fn being_fetched(&self) -> Vec<u8> {
        if self.fetching { self.wanted.clone() } else { Vec::new() }
    }
}

impl Session {
    /// Returns the zone's module, unless it has none that is of use or that has yet to be loaded.
    pub(super) fn find_module(&mut self) -> Option<Arc<Module>> {
        let (m, zone) = (&mut self.modules, &self.zone);
        m.awaited = None;
        let hash = &zone.spec.as_ref()?.client_hash;
        let would_move = zone.seat != NOBODY && zone.predicts() && self.settings.move_fn.is_none();
        if hash.is_empty() || !self.settings.use_modules || zone.replicates_state() && !would_move {
            return None;
        }
        if let Some(module) = m.loaded.as_ref().filter(|_| m.wanted == *hash) {
            return Some(module.clone());
        }
        m.awaited = Some(hash.clone());
        if m.wanted != *hash {
            m.wanted.clone_from(hash);
            (m.fetching, m.loaded) = (false, None);
            m.request = Some(ModuleRequest { hash: hash.clone(), fetched: None });
        }
        None
    }

    /// Whether the session has nothing to show until a module has been loaded.
    pub fn awaits_game(&self) -> bool {
        self.modules.awaited.is_some() && !self.zone.replicates_state()
    }

    pub fn has_module_request(&self) -> bool {
        self.modules.request.is_some()
    }

    /// Answer it with `module_loaded`.
    pub fn take_module_request(&mut self) -> Option<ModuleRequest> {
        self.modules.request.take()
    }

    /// `None` says that the cache has no copy.
    pub fn module_loaded(&mut self, hash: Vec<u8>, result: Result<Option<Module>, Fault>) {
        if self.modules.wanted != hash {
            return;
        }
        match result {
            Err(why) => self.abandon(Error::new(Code::WrongGame, format!("the game's module does not load: {why}"))),
            Ok(None) => self.modules.fetching = true,
            Ok(Some(module)) => {
                self.modules.loaded = Some(Arc::new(module));
                if self.modules.awaited.is_some() {
                    // The module starts from a new Welcome.
                    self.view.prepared = false;
                    self.replica.desync = Some(proto::Desync { tick: 0, welcomes: self.welcomes(), reload: true });
                }
            }
        }
    }

    /// Each connection collects its own copy, since nodes may compress a module differently.
    pub(super) fn take_chunk(&mut self, id: ConnId, chunk: proto::ModuleChunk) -> Result<()> {
        let module = &mut self.conn_mut(id).module;
        if module.hash != chunk.hash {
            *module = proto::ModuleChunk { hash: chunk.hash, ..Default::default() };
        }
        module.data.extend(chunk.data);
        if module.data.len() > MAX_MODULE {
            return Err(Error::invalid("the gateway sent a module that is over the limit"));
        }
        if chunk.last {
            let proto::ModuleChunk { hash, data, .. } = take(module);
            if self.modules.wanted == hash && take(&mut self.modules.fetching) {
                self.modules.request = Some(ModuleRequest { hash, fetched: Some(data) });
            }
        }
        Ok(())
    }
}

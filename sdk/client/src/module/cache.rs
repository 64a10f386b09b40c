//! Verifies the modules that a gateway sends, and keeps them as files. The Go client can share the folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};

use super::Module;
use crate::simulation::world::Fault;

/// The most bytes that a module for players has, compressed or not.
pub const MAX_MODULE: usize = 64 << 20;
const MAX_FILES: usize = 16;
const SUFFIX: &str = ".wasm.gz";

/// Compiles a module as a gateway has sent it, and keeps it. Without `fetched` it takes the folder's copy, and returns
/// `None` if that is missing or damaged. A folder that cannot be written only costs the next program a download.
pub fn load(folder: Option<&Path>, hash: &[u8], fetched: Option<&[u8]>) -> Result<Option<Module>, Fault> {
    let name: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    let path = folder.map(|folder| folder.join(name + SUFFIX));
    let Some(compressed) = fetched else {
        let file = path.and_then(|path| File::options().read(true).write(true).open(&path).or(File::open(&path)).ok());
        let Some((code, file)) = file.and_then(|file| Some((expand(&file, hash).ok()?, file))) else { return Ok(None) };
        _ = file.set_modified(SystemTime::now());
        return Module::compile(&code).map(Some);
    };
    let module = Module::compile(&expand(compressed, hash)?)?;
    if let Some((folder, path)) = folder.zip(path) {
        // Half a file fails its hash, and is fetched again.
        _ = fs::create_dir_all(folder).and_then(|()| fs::write(path, compressed)).and_then(|()| prune(folder));
    }
    Ok(Some(module))
}

fn expand(compressed: impl Read, hash: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut code = Vec::new();
    let read = GzDecoder::new(compressed).take(MAX_MODULE as u64).read_to_end(&mut code);
    read.map_err(|e| format!("it is damaged: {e}"))?;
    if Sha256::digest(&code)[..] != *hash {
        return Err("it does not have the hash that its match names".into());
    }
    Ok(code)
}

/// Deletes the modules that have not been used for longest, and no other file.
fn prune(folder: &Path) -> io::Result<()> {
    let is_hash = |name: &str| name.len() == 64 && name.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.file_name().to_str().and_then(|name| name.strip_suffix(SUFFIX)).is_some_and(is_hash) {
            files.push((entry.metadata()?.modified()?, entry.path()));
        }
    }
    files.sort();
    files.iter().rev().skip(MAX_FILES).try_for_each(|(_, path)| fs::remove_file(path))
}

//! Writes `src/proto.rs` from the descriptor set on standard input, and then `include/tickmesh_client.h`.

use std::collections::BTreeSet;
use std::error::Error;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use prost::Message;
use prost_types::FileDescriptorSet;
use prost_types::field_descriptor_proto::Type;

const PACKAGE: &str = ".tickmesh.v1.";
/// The files that have a part in the C interface.
const INTERFACE: [&str; 6] =
    ["src/game.rs", "src/error.rs", "src/event.rs", "src/render/pose.rs", "src/client/info.rs", "src/ffi/mod.rs"];

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&std::env::var("CARGO_MANIFEST_DIR")?).join("..");
    let mut descriptors = Vec::new();
    std::io::stdin().read_to_end(&mut descriptors)?;
    let files = for_clients(FileDescriptorSet::decode(&descriptors[..])?).file;
    let module = prost_build::Module::from_protobuf_package_name(PACKAGE);
    let requests = files.into_iter().map(|file| (module.clone(), file)).collect();
    let code = prost_build::Config::new().generate(requests)?.remove(&module).ok_or("there are no messages")?;
    let path = root.join("src/proto.rs");
    std::fs::write(&path, code)?;
    if !Command::new("rustfmt").args(["--edition", "2024"]).arg(&path).status()?.success() {
        return Err("rustfmt failed".into());
    }

    let config = cbindgen::Config::from_file(root.join("cbindgen.toml"))?;
    let builder = cbindgen::Builder::new().with_config(config);
    let header = INTERFACE.iter().fold(builder, |builder, file| builder.with_src(root.join(file))).generate()?;
    header.write_to_file(root.join("include/tickmesh_client.h"));
    Ok(())
}

/// Keeps the messages that a client exchanges. Strings become bytes, because a node passes a game's text on
/// unchecked, and prost would refuse a whole message for one that is not UTF-8.
fn for_clients(mut set: FileDescriptorSet) -> FileDescriptorSet {
    let mut used = BTreeSet::new();
    let mut wanted = Vec::from(["Up", "Down", "Update"].map(String::from));
    while let Some(name) = wanted.pop() {
        if used.insert(name.clone()) {
            let messages = set.file.iter().flat_map(|file| &file.message_type);
            let fields = messages.filter(|message| message.name() == name).flat_map(|message| &message.field);
            wanted.extend(fields.filter_map(|field| field.type_name().strip_prefix(PACKAGE)).map(String::from));
        }
    }
    for file in &mut set.file {
        file.source_code_info = None;
        file.enum_type.retain(|e| used.contains(e.name()));
        file.message_type.retain(|message| used.contains(message.name()));
        for field in file.message_type.iter_mut().flat_map(|message| &mut message.field) {
            if field.r#type() == Type::String {
                field.set_type(Type::Bytes);
            }
        }
    }
    set
}

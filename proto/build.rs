//! Generates the messages, the client and the server from the `.proto` files, without `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=cairn");
    let mut compiler = protox::Compiler::new(["."])?;
    // Reflection shows the comments, and needs the imported files too.
    compiler.include_source_info(true).include_imports(true);
    compiler.open_file("cairn/v1/profiler.proto")?;
    let descriptors = PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin");
    fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure().btree_map(".").compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}

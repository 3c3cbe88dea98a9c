//! Generates the gRPC code, with no need for protoc.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=registry.proto");
    let descriptors = protox::compile(["registry.proto"], ["."])?;

    // The reflection service gives these to clients.
    let output = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(output.join("registry.bin"), descriptors.encode_to_vec())?;

    tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("super::super::codec::Limited")
        .compile_fds(descriptors)?;
    Ok(())
}

//! Generates the gRPC code, with no need for protoc.

use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=registry.proto");
    let descriptors = protox::compile(["registry.proto"], ["."])?;
    std::fs::write(format!("{}/registry.bin", std::env::var("OUT_DIR")?), descriptors.encode_to_vec())?;
    Ok(tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("super::super::codec::Limited")
        .compile_fds(descriptors)?)
}

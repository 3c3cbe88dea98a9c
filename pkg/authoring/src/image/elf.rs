//! Reads from a 64-bit Linux program the two facts that its image depends on.

use std::ffi::CStr;

const MAGIC: &[u8] = b"\x7fELF\x02";
const BIG_ENDIAN_MAGIC: &[u8] = b"\x7fELF\x02\x02";

/// Where a number is, from the start of the header that has it.
struct Field {
    offset: usize,
    size: usize,
}

// Fields of the file's header.
const MACHINE: Field = Field { offset: 18, size: 2 };
const SEGMENT_TABLE: Field = Field { offset: 32, size: 8 };
const SEGMENT_HEADER_SIZE: Field = Field { offset: 54, size: 2 };
const SEGMENT_COUNT: Field = Field { offset: 56, size: 2 };

// Fields of a segment's header.
const SEGMENT_TYPE: Field = Field { offset: 0, size: 4 };
const SEGMENT_START: Field = Field { offset: 8, size: 8 };

/// The type of the segment that names the loader.
const INTERPRETER: usize = 3;

#[derive(Debug, PartialEq)]
pub(super) struct Program {
    /// As OCI names it.
    pub architecture: &'static str,
    /// A static program has none.
    pub loader: Option<String>,
}

/// `None` for anything but a program of an architecture that Kubernetes runs on.
pub(super) fn inspect(file: &[u8]) -> Option<Program> {
    if !file.starts_with(MAGIC) {
        return None;
    }
    let architecture = match number(file, 0, MACHINE)? {
        62 => "amd64",
        183 => "arm64",
        21 => "ppc64le",
        22 => "s390x",
        _ => return None,
    };

    let table = number(file, 0, SEGMENT_TABLE)?;
    let header_size = number(file, 0, SEGMENT_HEADER_SIZE)?;
    let count = number(file, 0, SEGMENT_COUNT)?;

    let mut headers = (0..count).filter_map(|index| table.checked_add(index * header_size));
    let interpreter = headers.find(|header| number(file, *header, SEGMENT_TYPE) == Some(INTERPRETER));
    let loader = interpreter.and_then(|header| segment_text(file, header));

    Some(Program { architecture, loader })
}

fn segment_text(file: &[u8], header: usize) -> Option<String> {
    let start = number(file, header, SEGMENT_START)?;
    let text = CStr::from_bytes_until_nul(file.get(start..)?).ok()?;
    Some(text.to_str().ok()?.to_owned())
}

fn number(file: &[u8], header: usize, field: Field) -> Option<usize> {
    let bytes = file.get(header..)?.get(field.offset..field.offset + field.size)?;

    let append = |number: usize, byte: &u8| number << 8 | usize::from(*byte);
    if file.starts_with(BIG_ENDIAN_MAGIC) {
        Some(bytes.iter().fold(0, append))
    } else {
        Some(bytes.iter().rev().fold(0, append))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_architecture_and_the_loader_are_found() {
        let mut file = vec![0; 128];
        file[..MAGIC.len()].copy_from_slice(MAGIC);
        file[MACHINE.offset] = 183;
        assert_eq!(inspect(&file), Some(Program { architecture: "arm64", loader: None }));

        file[SEGMENT_TABLE.offset] = 64;
        file[SEGMENT_COUNT.offset] = 1;
        file[64 + SEGMENT_TYPE.offset] = 3;
        file[64 + SEGMENT_START.offset] = 128;
        file.extend(b"/lib/ld.so\0");
        assert_eq!(inspect(&file), Some(Program { architecture: "arm64", loader: Some("/lib/ld.so".into()) }));

        assert_eq!(inspect(&file[..40]), None);
        assert_eq!(inspect(b"#!/bin/sh"), None);
    }
}

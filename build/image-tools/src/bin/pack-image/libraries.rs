//! The loader and the libraries that this machine runs a binary with.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context as _, Result, ensure};

/// Where the libraries go in the image.
pub const FOLDER: &str = "usr/lib";

#[derive(Debug, PartialEq)]
pub struct Library {
    pub on_host: PathBuf,
    pub in_image: PathBuf,
}

pub fn of(binary: &Path) -> Result<Vec<Library>> {
    let output = Command::new("ldd").arg(binary).stderr(Stdio::inherit()).output().context("cannot run ldd")?;
    ensure!(output.status.success(), "ldd cannot list the libraries of {}", binary.display());

    let listing = String::from_utf8(output.stdout)?;
    ensure!(!listing.contains("not found"), "this machine lacks a library of {}:\n{listing}", binary.display());

    Ok(listing.lines().filter_map(parse_line).collect())
}

/// Reads `NAME => PATH (ADDRESS)`, or `PATH (ADDRESS)` for the loader. The kernel's own library has no path.
fn parse_line(line: &str) -> Option<Library> {
    let (names, _address) = line.trim_start().rsplit_once(" (0x")?;
    let (name, path) = names.split_once(" => ").unwrap_or((names, names));
    if !path.starts_with('/') {
        return None;
    }

    // The binary names its loader by an absolute path, so the loader must stay there.
    let in_image = match name.strip_prefix('/') {
        Some(loader) => loader.into(),
        None => Path::new(FOLDER).join(name),
    };
    Some(Library { on_host: path.into(), in_image })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_move_and_the_loader_stays() {
        let library = |on_host: &str, in_image: &str| Library { on_host: on_host.into(), in_image: in_image.into() };
        let cases = [
            ("\tlinux-vdso.so.1 (0x00007ffc)", None),
            ("\tlibc.so.6 => /lib/x/libc.so.6 (0x00007f)", Some(library("/lib/x/libc.so.6", "usr/lib/libc.so.6"))),
            ("\t/lib64/ld.so.2 (0x00007f)", Some(library("/lib64/ld.so.2", "lib64/ld.so.2"))),
            ("\t/lib64/ld.so.2 => /usr/lib/ld.so.2 (0x00007f)", Some(library("/usr/lib/ld.so.2", "lib64/ld.so.2"))),
        ];
        for (line, expected) in cases {
            assert_eq!(parse_line(line), expected, "{line}");
        }
    }
}

//! Builds the shim for the binary to embed, since `cargo install` installs binaries only.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SOURCES: [&str; 4] = ["shim", "format", "Cargo.toml", "Cargo.lock"];

/// Lints, coverage and sanitizers are meant for cltape, not for the programs that it records.
const OUTER_SETTINGS: [&str; 5] = [
    "CARGO_ENCODED_RUSTFLAGS",
    "CLIPPY_ARGS",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTC_WRAPPER",
    "RUSTFLAGS",
];

fn main() -> Result<(), Box<dyn Error>> {
    let workspace = path_from("CARGO_MANIFEST_DIR").join("..");
    for source in SOURCES {
        println!("cargo::rerun-if-changed=../{source}");
    }
    let out = path_from("OUT_DIR");
    let library = fs::read(build_shim(&workspace, &target_folder(&out))?)?;
    let mut hasher = DefaultHasher::new();
    hasher.write(&library);
    println!("cargo::rustc-env=SHIM_HASH={:016x}", hasher.finish());
    Ok(fs::write(out.join("shim"), library)?)
}

/// A folder apart from the outer build's, which is locked, but common to all its profiles.
fn target_folder(out: &Path) -> PathBuf {
    let outer = out.ancestors().find(|folder| folder.join(".rustc_info.json").exists());
    outer.unwrap_or(out).join("embedded")
}

fn build_shim(workspace: &Path, folder: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(path_from("CARGO"));
    cargo.current_dir(workspace).env("CARGO_BUILD_BUILD_DIR", folder);
    cargo.args(["build", "--locked", "--profile", "shim", "--package", "cltape-shim"]);
    cargo.args(["--target", &target, "--target-dir"]).arg(folder);
    for name in OUTER_SETTINGS {
        cargo.env_remove(name);
    }
    if !cargo.status()?.success() {
        return Err("the shim did not build".into());
    }
    Ok(folder.join(target).join("shim/libcltape_shim.so"))
}

fn path_from(variable: &str) -> PathBuf {
    env::var_os(variable).expect("cargo sets this for every build script").into()
}
